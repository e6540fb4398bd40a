import type { KubeObject } from '../../api/types';
import { useAddress } from '../../app/address';
import { toneOf } from '../../lib/format';
import { SelectFilter } from '../../parts/Filters';
import { Status } from '../../parts/Status';

interface Container {
  name: string;
  image?: string;
  resources?: Partial<Record<'requests' | 'limits', Record<string, string>>>;
}

interface ContainerStatus {
  name: string;
  restartCount: number;
  containerID?: string;
  state?: { running?: object; waiting?: { reason?: string }; terminated?: { reason?: string } };
}

/** The containers of a pod, or of a workload's template. */
function containersOf({ spec }: KubeObject): Container[] {
  const pod = (spec?.jobTemplate?.spec ?? spec)?.template?.spec ?? spec;
  return [pod?.containers, pod?.initContainers, pod?.ephemeralContainers].filter(Array.isArray).flat();
}

function statusOf({ status }: KubeObject, name: string): ContainerStatus | undefined {
  const all = [status?.containerStatuses, status?.initContainerStatuses, status?.ephemeralContainerStatuses];
  return all
    .filter(Array.isArray)
    .flat()
    .find((container) => container.name === name);
}

/** The container that the URL names, or else the one that kubectl would pick, and a control that changes it. */
export function useContainer(pod: KubeObject) {
  const names = containersOf(pod).map(({ name }) => name);
  const first = names.find((name) => name === pod.metadata.annotations?.['kubectl.kubernetes.io/default-container']) ?? names[0]!;
  const [{ container = first }] = useAddress();
  const options = [...new Set([first, ...names])].map((name): [string, string] => [name, name]);
  return {
    container,
    status: statusOf(pod, container),
    picker: <SelectFilter name="container" label="Container" options={options} />,
  };
}

const amounts = (resources: Record<string, string> = {}) =>
  Object.entries(resources)
    .map((resource) => resource.join(' '))
    .join(', ') || <span className="muted">–</span>;

export function Containers({ object }: { object: KubeObject }) {
  const containers = containersOf(object);
  const isPod = object.kind === 'Pod';
  if (containers.length === 0) return null;
  return (
    <section>
      <h2>Containers</h2>
      <div className="card scroll" tabIndex={0} role="region" aria-label="Containers">
        <table>
          <thead>
            <tr>
              {['Name', 'Image', ...(isPod ? ['State', 'Restarts'] : []), 'Requests', 'Limits'].map((title) => (
                <th key={title}>{title}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {containers.map(({ name, image, resources }) => {
              const { state, restartCount = 0 } = statusOf(object, name) ?? {};
              const label = state?.running ? 'Running' : ((state?.waiting ?? state?.terminated)?.reason ?? 'Pending');
              return (
                <tr key={name}>
                  <td>{name}</td>
                  <td>
                    <code>{image}</code>
                  </td>
                  {isPod && (
                    <>
                      <td>
                        <Status tone={toneOf(label)}>{label}</Status>
                      </td>
                      <td>{restartCount}</td>
                    </>
                  )}
                  <td>{amounts(resources?.requests)}</td>
                  <td>{amounts(resources?.limits)}</td>
                </tr>
              );
            })}
          </tbody>
        </table>
      </div>
    </section>
  );
}
