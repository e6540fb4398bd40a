import type { KubeObject } from '../api/types';
import { runningUnready } from './format';

export interface Ending {
  reason?: string;
  message?: string;
  exitCode: number;
  finishedAt?: string;
}

interface ContainerState {
  running?: object;
  waiting?: { reason?: string; message?: string };
  terminated?: Ending;
}

interface ContainerStatus {
  name: string;
  ready?: boolean;
  started?: boolean;
  restartCount: number;
  state?: ContainerState;
  lastState?: ContainerState;
}

export interface Container {
  name: string;
  image?: string;
  restartPolicy?: string;
  resources?: Partial<Record<'requests' | 'limits', Record<string, string>>>;
  role?: 'init' | 'sidecar' | 'ephemeral';
  status?: ContainerStatus;
}

const listed = <T>(list: unknown): T[] => (Array.isArray(list) ? list : []);

/** The containers of a pod, or of a workload's template, in the order in which they start. */
export function containersOf({ spec, status }: Pick<KubeObject, 'spec' | 'status'>): Container[] {
  const pod = (spec?.jobTemplate?.spec ?? spec)?.template?.spec ?? spec;
  const joined = (containers: unknown, statuses: unknown, role?: Container['role']) =>
    listed<Container>(containers).map((container): Container => ({
      ...container,
      role: role === 'init' && container.restartPolicy === 'Always' ? 'sidecar' : role,
      status: listed<ContainerStatus>(statuses).find(({ name }) => name === container.name),
    }));
  return [
    ...joined(pod?.initContainers, status?.initContainerStatuses, 'init'),
    ...joined(pod?.containers, status?.containerStatuses),
    ...joined(pod?.ephemeralContainers, status?.ephemeralContainerStatuses, 'ephemeral'),
  ];
}

/** Whether a container has a log. */
export const hasRun = ({ status }: Container) =>
  !!(status?.state?.running ?? status?.state?.terminated ?? status?.lastState?.terminated);

/** The container that holds a pod's start up, or else the one that kubectl would pick. */
export function defaultContainer(pod: KubeObject): string {
  const all = containersOf(pod);
  const main = all.filter(({ role }) => !role);
  const isDone = ({ role, status }: Container) =>
    role === 'sidecar' ? status?.started : status?.state?.terminated?.exitCode === 0;
  const holding = main.some(hasRun)
    ? undefined
    : all.find((one) => (one.role === 'init' || one.role === 'sidecar') && one.status && !isDone(one));
  const named = all.find(({ name }) => name === pod.metadata.annotations?.['kubectl.kubernetes.io/default-container']);
  return (holding ?? named ?? main[0]!).name;
}

const ending = ({ exitCode, reason, message }: Ending) =>
  `exited with ${exitCode}${reason ? ` (${reason})` : ''}${message ? `: ${message}` : ''}`;

/** What the kubelet says of a container: its state in a word, and why. */
export function reportOf({ role, status }: Container): { state: string; details: string[] } {
  const { running, waiting, terminated } = status?.state ?? {};
  const last = status?.lastState?.terminated;
  const needsReadiness = !role || role === 'sidecar';
  return {
    state: running
      ? needsReadiness && !status?.ready
        ? runningUnready
        : 'Running'
      : ((waiting ?? terminated)?.reason ?? 'Not started'),
    details: [
      waiting?.message,
      terminated?.exitCode && `It ${ending(terminated)}`,
      last && `Its last run ${ending(last)}`,
    ].filter((line) => typeof line === 'string'),
  };
}
