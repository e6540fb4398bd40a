import { Link } from 'wouter';
import { useAsk } from '../../api/client';
import { objectPath, useMay } from '../../api/object';
import { objectUrl, withQuery } from '../../app/address';
import type { TabProps } from '../ObjectView';
import { lastLines } from './stream';
import type { Symptom } from './symptoms';

const tail = 12;

/** The end of the log of a run that has crashed, for someone who may read it. */
export function LastWords({ of, object, log }: TabProps & { log: NonNullable<Symptom['log']> }) {
  const may = useMay(of, 'get', 'log');
  const { container, previous } = log;
  const { data: lines, error } = useAsk({
    queryKey: ['last words', object.metadata.uid, log],
    queryFn: ({ signal }) => lastLines({ path: `${objectPath(of)}/log`, container, previous, tail }, signal),
    enabled: !!may,
    // A run that has ended logs no more, so only a failure is asked again.
    refetchInterval: ({ state }) => state.status === 'error' && 15_000,
  });
  if (!may) return null;
  if (!lines) return error && <p>Its log could not be read: {error.message}</p>;
  if (lines.length === 0) return <p>That run logged nothing.</p>;
  return (
    <>
      <pre className="last-words">{lines.join('\n')}</pre>
      <Link href={withQuery(objectUrl('pods', of, 'logs'), { container, previous: previous ? '1' : '' })}>
        All that this run wrote
      </Link>
    </>
  );
}
