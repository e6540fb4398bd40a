import { useState } from 'react';
import type { KubeObject } from '../../api/types';
import { useAddress } from '../../app/address';
import { containersOf, defaultContainer, reportOf, type Container } from '../../lib/containers';
import { sentence, toneOf } from '../../lib/format';
import { SelectFilter } from '../../parts/Filters';
import { Status } from '../../parts/Status';
import { Table } from '../../parts/Table';

/**
 * The container that the URL names, and a control that changes it. The default stays as it was when the tab opened, so that a
 * log is not swapped for another while it is being read.
 */
export function useContainer(pod: KubeObject) {
  const all = containersOf(pod);
  const [first] = useState(() => defaultContainer(pod));
  const [{ container: name = first }] = useAddress();
  const container: Container = all.find((one) => one.name === name) ?? { name };
  const options = all
    .toSorted((a, b) => Number(b.name === first) - Number(a.name === first))
    .map(({ name, role }): [string, string] => [name, role ? `${name} (${role})` : name]);
  return { container, picker: <SelectFilter name="container" label="Container" options={options} /> };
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
      <Table label="Containers" titles={['Name', 'Image', ...(isPod ? ['State', 'Restarts'] : []), 'Requests', 'Limits']}>
        {containers.map((container) => {
          const { name, image, resources, role, status } = container;
          const { state, details } = reportOf(container);
          return (
            <tr key={name}>
              <td>
                {name} {role && <span className="chip">{role}</span>}
              </td>
              <td>
                <code>{image}</code>
              </td>
              {isPod && (
                <>
                  <td className={details.length > 0 ? 'prose' : undefined}>
                    <Status tone={toneOf(state)}>{state}</Status>
                    {details.map((line) => (
                      <p key={line} className="muted">
                        {sentence(line)}
                      </p>
                    ))}
                  </td>
                  <td>{status?.restartCount ?? 0}</td>
                </>
              )}
              <td>{amounts(resources?.requests)}</td>
              <td>{amounts(resources?.limits)}</td>
            </tr>
          );
        })}
      </Table>
    </section>
  );
}
