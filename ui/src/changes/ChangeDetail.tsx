import { lazy, Suspense } from 'react';
import { kindOf, useKinds } from '../api/kinds';
import type { Change, ChangedField, Json } from '../api/types';
import { objectUrl, useAddress } from '../app/address';
import { plural, sentence } from '../lib/format';
import { clock, microTime } from '../lib/time';
import { ObjectLink } from '../parts/ObjectLink';
import { Loading } from '../parts/States';
import { urlAt } from '../past/address';
import { withScope } from '../session/address';
import type { Line } from './lines';
import { Revert } from './Revert';

const Editor = lazy(async () => ({ default: (await import('../object/edit/Editor')).Editor }));

/** One change of a line, field by field. */
export function ChangeDetail({ line, change }: { line: Line; change: Change }) {
  const [, choose] = useAddress();
  const { id, time, since, type, user, manager, message, fields, moreFields, reconstructed } = change;
  const kind = kindOf(useKinds().data, change);
  const then = (at: string) => withScope(urlAt(objectUrl(kind!.id, change, 'yaml'), at));
  return (
    <div className="detail">
      <div className="actions">
        {line.length > 1 && (
          <select aria-label="Which of these changes" value={id} onChange={({ target }) => choose({ id: target.value }, true)}>
            {line.map((one) => (
              <option key={one.id} value={one.id}>
                {one.name}@{one.cluster}, {clock(one.time)}
              </option>
            ))}
          </select>
        )}
        <p>
          <ObjectLink to={change}>{`${change.name}@${change.cluster}`}</ObjectLink> was {type.toLowerCase()}{' '}
          {since ? `between ${clock(since)} and ${clock(time)}, perhaps in several steps` : `at ${clock(time)}`}
          {user || manager ? ` by ${[user, manager].filter(Boolean).join(' with ')}` : ''}. <code className="muted">{id}</code>
        </p>
        {/* These are plain links, since another time is another load of the page. */}
        {kind && !reconstructed && type !== 'Created' && (
          <a href={then(since ?? microTime(Date.parse(time) - 1))}>As it was before</a>
        )}
        {kind && !reconstructed && type !== 'Deleted' && <a href={then(time)}>As it was after</a>}
        {kind && <Revert line={line} change={change} kind={kind} />}
      </div>
      {message && <p className="muted">{sentence(message)}</p>}
      {fields?.map((field) => (
        <Field key={field.path} {...field} />
      ))}
      {!!moreFields && <p className="muted">It changed {plural(moreFields, 'more field')}, too many to keep.</p>}
    </div>
  );
}

const spelled = (value: Json) => JSON.stringify(value, null, 2);

function Field({ path, before, after, hidden }: ChangedField) {
  const isText = typeof before === 'string' && typeof after === 'string' && (before + after).includes('\n');
  return (
    <div className="field">
      <code>
        {path} {hidden && '(the values are not recorded)'}
      </code>
      {isText ? (
        <Suspense fallback={<Loading />}>
          <Editor label={`The lines of ${path} that changed`} original={before} text={after} />
        </Suspense>
      ) : (
        <>
          {before !== null && <del>{spelled(before)}</del>}
          {after !== null && <ins>{spelled(after)}</ins>}
        </>
      )}
    </div>
  );
}
