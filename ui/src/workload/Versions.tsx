import type { Row } from '../api/types';
import { byNumber, plural } from '../lib/format';
import { groupBy } from '../lib/group';
import { Names } from '../parts/Some';
import { imagesOf } from './copies';

/** Which clusters ask for which images, the most common first. */
export function Versions({ copies }: { copies: Row[] }) {
  const versions = [...groupBy(copies, (copy) => imagesOf(copy).join('\n'))].sort(([, a], [, b]) => b.length - a.length);
  return (
    <section>
      <h2>{plural(versions.length, 'version')}</h2>
      <ul className="versions" aria-label="Versions">
        {versions.map(([images, holders]) => (
          <li key={images} className="card">
            <code>{images || 'No image in its own template'}</code>
            <span className="track">
              <span className="active" style={{ width: `${(100 * holders.length) / copies.length}%` }} />
            </span>
            <span className="muted">
              <Names of={holders.map(({ cluster }) => cluster).sort(byNumber)} />
            </span>
          </li>
        ))}
      </ul>
    </section>
  );
}
