import type { Group } from '../api/types';
import { quantity, text, toneOf, type Tone } from '../lib/format';
import { answering, type Answer, type Answers } from './answers';

interface Amounts {
  cpu: number;
  memory: number;
}

/** A member's numbers. What is not known, or not the user's to know, is undefined. */
export interface Totals {
  pods?: Record<Tone, number>;
  nodes?: { ready: number; all: number };
  allocatable?: Amounts;
  requested?: Amounts;
  /** Some of them are from before a failure. */
  old: boolean;
}

const groupsOf = ({ status }: Answer, cluster: string) =>
  answering(status).includes(cluster) ? (status!.groups ?? []).filter(({ key }) => key.cluster === cluster) : undefined;

const sum = (groups: Group[], value: (group: Group) => number) => groups.reduce((total, group) => total + value(group), 0);

const amounts = (groups: Group[] | undefined) =>
  groups && { cpu: sum(groups, ({ sums }) => quantity(sums?.cpu)), memory: sum(groups, ({ sums }) => quantity(sums?.memory)) };

const having = (groups: Group[], test: (status: string) => boolean) =>
  sum(groups, ({ key, count }) => (test(text(key.Status)) ? count : 0));

export function totalsOf(answers: Answers, cluster: string): Totals {
  const sources = [answers.pods, answers.nodes, answers.requested];
  const [pods, nodes, requested] = sources.map((answer) => groupsOf(answer, cluster));
  const inTone = (tone: Tone) => having(pods!, (status) => podTone(status) === tone);
  return {
    pods: pods && { good: inTone('good'), warn: inTone('warn'), bad: inTone('bad'), idle: inTone('idle') },
    nodes: nodes && { ready: having(nodes, (status) => status.startsWith('Ready')), all: having(nodes, () => true) },
    allocatable: amounts(nodes),
    requested: amounts(requested),
    old: sources.some(({ status, error }) => status && error),
  };
}

export const brokenCount = ({ broken }: Answers) => Object.values(broken).reduce((n, { status }) => n + (status?.total ?? 0), 0);

/** A status that is not known to be harmless is a reason why a container stopped. */
export function podTone(status: string): Tone {
  if (status === 'Completed' || status === 'Succeeded') return 'idle';
  return toneOf(status) === 'idle' ? 'bad' : toneOf(status);
}
