import type { Group } from '../api/types';
import { quantity, text, type Tone } from '../lib/format';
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
  const [nodes, requested] = [answers.nodes, answers.requested].map((answer) => groupsOf(answer, cluster));
  const pods = answers.problems.status?.pods?.find((counts) => counts.cluster === cluster);
  return {
    pods: pods && { good: pods.running, warn: pods.starting, bad: pods.failing, idle: pods.finished },
    nodes: nodes && { ready: having(nodes, (status) => status.startsWith('Ready')), all: having(nodes, () => true) },
    allocatable: amounts(nodes),
    requested: amounts(requested),
    old: Object.values(answers).some(({ status, error }) => status && error),
  };
}
