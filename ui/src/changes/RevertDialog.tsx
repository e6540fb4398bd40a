import { useMutation } from '@tanstack/react-query';
import { useEffect, useState } from 'react';
import { client, useAsk } from '../api/client';
import { revert, type Outline } from '../api/revert';
import type { Change } from '../api/types';
import { report } from '../app/Outcomes';
import { distinct, plural } from '../lib/format';
import { whyFailed } from '../object/Confirm';
import { Dialog } from '../parts/Dialog';
import { Lines, Notice } from '../parts/Notice';
import { Loading } from '../parts/States';
import type { Line } from './lines';

/** Shows what undoing a line would write, and writes that and nothing else once the user has typed where. */
export function RevertDialog({ line, change, onClose }: { line: Line; change: Change; onClose: () => void }) {
  const { id, kind, name, namespace } = change;
  const title = `Revert the change to ${kind} ${name}`;
  const [picked, setPicked] = useState(line.map((one) => one.id));
  const [typed, setTyped] = useState('');
  const [attempt, setAttempt] = useState(0);
  const of = { id, namespace, picked };
  const queryKey = ['revert', of, attempt];
  // The preview holds still while it is read. The server checks it again before it writes.
  const { data: preview, error } = useAsk({
    queryKey,
    queryFn: ({ signal }) => revert(of, undefined, signal),
    meta: { polledOnly: true },
    refetchInterval: false,
    staleTime: Infinity,
    gcTime: 0,
  });
  const write = useMutation({
    mutationKey: ['write'],
    mutationFn: () => revert(of, preview!.digest),
    onSettled: () => setTyped(''), // a confirmation is for one attempt
    onSuccess: (outline) => {
      if (!outline.hasRun) return void client.setQueryData(queryKey, outline);
      tell(`Revert of change ${id} to ${kind} ${name}`, outline);
      onClose();
    },
  });
  useEffect(() => setTyped(''), [preview?.digest]);
  const changing = preview?.errors ? [] : (preview?.changing ?? []);
  const where = changing.length === 1 ? changing[0]! : plural(changing.length, 'cluster');
  // The server knows the whole line, of which a filter or the list's end may have hidden some.
  const [whole, setWhole] = useState<Outline['line']>({});
  useEffect(() => void (preview && setWhole(preview.line)), [preview]);
  const offered = Object.keys(whole).sort();
  const others = offered.filter((cluster) => !whole[cluster]!.some((id) => picked.includes(id)));
  const pick = (clusters: string[], isPicked: boolean) => {
    const ids = clusters.flatMap((cluster) => whole[cluster]!);
    setPicked([...picked.filter((id) => !ids.includes(id)), ...(isPicked ? ids : [])]);
    setTyped('');
    write.reset();
  };

  return (
    <Dialog title={title} wide busy={write.isPending} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          write.mutate();
        }}
      >
        {offered.length > 1 && (
          <fieldset className="picks" disabled={write.isPending}>
            <legend>
              The clusters that had this change. For waves that wait for health: <code>fleetlens revert {id} --waves 1,100%</code>
            </legend>
            {offered.map((cluster) => (
              <label key={cluster} className="toggle">
                <input
                  type="checkbox"
                  checked={!others.includes(cluster)}
                  onChange={({ target }) => pick([cluster], target.checked)}
                />
                {cluster}
              </label>
            ))}
          </fieldset>
        )}
        {others.length > 0 && (
          <Notice
            tone="warn"
            title={`${plural(others.length, 'cluster')} will keep the change.`}
            action={
              <button type="button" disabled={write.isPending} onClick={() => pick(others, true)}>
                Pick all
              </button>
            }
          />
        )}
        {write.data && !write.data.hasRun && (
          <Notice tone="warn" title="Nothing was written.">
            Something has changed since the preview. This is the new one.
          </Notice>
        )}
        {error && <Notice tone="bad">{error.message}</Notice>}
        {preview ? preview.results && <Preview of={preview} canLeaveOut={preview.results.length > 1} /> : !error && <Loading />}
        {write.error && (
          <Notice tone="bad">
            <Lines of={whyFailed(write.error)} />
          </Notice>
        )}
        {changing.length > 0 && (
          <label>
            <span>
              Type <strong>{where}</strong> to confirm
            </span>
            <input
              value={typed}
              autoFocus={Object.keys(preview!.line).length === 1}
              autoComplete="off"
              spellCheck={false}
              onChange={({ target }) => setTyped(target.value)}
            />
          </label>
        )}
        <div className="actions">
          <span className="muted" role="status">
            {write.isPending && `Waiting for ${where}…`}
          </span>
          <button type="button" disabled={write.isPending} onClick={onClose}>
            Cancel
          </button>
          {(error || preview?.errors) && (
            <button type="button" onClick={() => setAttempt(attempt + 1)}>
              Preview again
            </button>
          )}
          {changing.length > 0 && (
            <button className="primary" disabled={typed.trim() !== where || write.isPending}>
              Revert in {where}
            </button>
          )}
        </div>
      </form>
    </Dialog>
  );
}

/** Leaves what came of a revert at the top of the page. It is called done only if nothing is left to do. */
function tell(title: string, { results = [], warnings = [], line }: Outline) {
  const short = results.filter(({ result }) => result !== 'changed' && result !== 'unchanged');
  const lines = distinct([...short, ...results].map(({ result }) => result)).map((result) => {
    const some = results.filter((one) => one.result === result);
    const details = distinct(some.map(({ detail }) => detail).filter(Boolean));
    return `${result} in ${some.map(({ cluster }) => cluster).join(', ')}${details.length > 0 ? `: ${details.join('; ')}` : '.'}`;
  });
  if (short.some(({ result, detail }) => result === 'not changed' && !detail))
    lines.push('After a write has failed, no more are begun.');
  const others = Object.keys(line).filter((name) => !results.some(({ cluster }) => cluster === name));
  const remarks = [...(others.length > 0 ? [`It was not reverted in ${others.join(', ')}.`] : []), ...warnings];
  const extent = others.length > 0 ? ` in ${results.length} of ${plural(Object.keys(line).length, 'cluster')}` : '';
  if (short.length > 0) report(`${title}: not complete.`, 'bad', [...lines, ...remarks]);
  else report(`${title}: done${extent}.`, remarks.length > 0 ? 'warn' : 'idle', [...lines, ...remarks]);
}

const actions = { Create: 'Make again', Update: 'Change back', Delete: 'Delete' };

function Preview({ of: { differences, warnings, errors }, canLeaveOut }: { of: Outline; canLeaveOut: boolean }) {
  return (
    <>
      {differences?.map(({ object, action, clusters, text }) => (
        <section key={object + clusters.join()} className="card difference">
          <h3>
            {actions[action]} {object}, in {clusters.join(', ')}
          </h3>
          <div className="field" tabIndex={0} role="group" aria-label={`The difference in ${clusters.join(', ')}`}>
            {text
              .trimEnd()
              .split('\n')
              .map((line, i) => {
                const Mark = line.startsWith('  -') ? 'del' : line.startsWith('  +') ? 'ins' : 'code';
                return <Mark key={i}>{line.slice(Mark === 'code' ? 2 : 4)}</Mark>;
              })}
          </div>
        </section>
      ))}
      {!differences && !errors && (
        <Notice tone="idle" title="There is nothing to write.">
          {!warnings && 'All is already as it was before the change.'}
        </Notice>
      )}
      {warnings?.map((warning) => (
        <Notice key={warning} tone="warn">
          <span>{warning}</span>
        </Notice>
      ))}
      {errors && (
        <Notice
          tone="bad"
          title={`The preview has failed.${canLeaveOut ? ' Leave these clusters out to revert in the others.' : ''}`}
        >
          {errors.map((line) => (
            <p key={line}>{line}</p>
          ))}
        </Notice>
      )}
    </>
  );
}
