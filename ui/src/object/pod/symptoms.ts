import type { Condition, KubeObject } from '../../api/types';
import { containersOf, type Container, type Ending } from '../../lib/containers';
import { age, plural, sentence } from '../../lib/format';

/** Something that a pod's own status says against it. Whether that makes it a problem is for the server to judge. */
export interface Symptom {
  reason: string;
  /** Sentences. */
  details: string[];
  /** The log of a run that has crashed. The run tells it from the next one's. */
  log?: { container: string; previous: boolean; run: number };
}

const exitCodes: Record<number, string> = {
  126: 'the command could not be run',
  127: 'the command was not found',
  134: 'SIGABRT',
  137: 'SIGKILL',
  139: 'SIGSEGV',
  143: 'SIGTERM',
};

function endingOf({ name, resources, status }: Container, { exitCode, reason, message, finishedAt }: Ending): string[] {
  const meaning = reason && reason !== 'Error' ? reason : (exitCodes[exitCode] ?? reason);
  const restarts = status?.restartCount ? `, and has had ${plural(status.restartCount, 'restart')}` : '';
  const limit = resources?.limits?.memory;
  return [
    `Container ${name} exited with ${exitCode}${meaning ? ` (${meaning})` : ''}${finishedAt ? `, ${age(finishedAt)} ago` : ''}${restarts}.`,
    reason === 'OOMKilled' && `It ran out of memory, ${limit ? `with a limit of ${limit}` : 'and has no limit of its own'}.`,
    message && `Its last message: ${message.trim()}`,
  ].filter((line): line is string => !!line);
}

function symptomOf(container: Container, withPast: boolean): Symptom | undefined {
  const { name, status } = container;
  const { waiting, terminated } = status?.state ?? {};
  const last = status?.lastState?.terminated;
  const crash = (reason: string, ending: Ending): Symptom => ({
    reason,
    details: endingOf(container, ending),
    log: { container: name, previous: ending === last, run: status!.restartCount },
  });
  if (terminated) return terminated.exitCode ? crash(terminated.reason ?? 'Error', terminated) : undefined;
  if (waiting?.reason === 'CrashLoopBackOff' && last) return crash(waiting.reason, last);
  if (waiting?.reason && !['ContainerCreating', 'PodInitializing'].includes(waiting.reason)) {
    return { reason: waiting.reason, details: [`Container ${name} cannot start: ${waiting.message ?? waiting.reason}`] };
  }
  return last?.exitCode && (withPast || !status?.ready) ? crash('Restarted', last) : undefined;
}

/** What a pod's status says is wrong, the first cause first. With withPast, that includes crashes that it has got over. */
export function symptomsOf(pod: KubeObject, withPast: boolean): Symptom[] {
  const { phase, reason, message, conditions = [] } = pod.status ?? {};
  const failed = (type: string) => (conditions as Condition[]).find((one) => one.type === type && one.status === 'False');
  const stated = (reason: string, message?: string): Symptom => ({ reason, details: message ? [sentence(message)] : [] });
  const [unscheduled, unready] = [failed('PodScheduled'), failed('Ready')];
  if (phase === 'Succeeded') return [];
  const symptoms = [
    ...(reason ? [stated(reason, message)] : []),
    ...(unscheduled ? [stated(unscheduled.reason ?? 'Unschedulable', unscheduled.message)] : []),
    // Ephemeral containers are a person's own. A pod that is being deleted has its containers killed.
    ...containersOf(pod).flatMap((one) =>
      one.role === 'ephemeral' || pod.metadata.deletionTimestamp ? [] : (symptomOf(one, withPast) ?? []),
    ),
  ];
  return symptoms.length === 0 && phase === 'Running' && unready ? [stated('Not ready', unready.message)] : symptoms;
}
