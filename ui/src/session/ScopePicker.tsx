import { scope } from '../api/session';
import { pickScope } from './address';
import { usable } from './state';

/** Names the page's scope, and offers the others that the person may use. */
export function ScopePicker() {
  return usable.scopes.length > 1 || usable.cut ? (
    <select className="scope" aria-label="Scope" value={scope} onChange={({ target }) => pickScope(target.value)}>
      {usable.scopes.map((name) => (
        <option key={name}>{name}</option>
      ))}
      {usable.cut && <option disabled>The fleet has more Scopes than are tried</option>}
    </select>
  ) : (
    <span className="chip" title="The scope that this dashboard shows">
      {scope}
    </span>
  );
}
