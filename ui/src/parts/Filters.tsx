import { useEffect, useId, useState } from 'react';
import { every, useAsk } from '../api/client';
import { useKinds } from '../api/kinds';
import { useMembers } from '../api/members';
import { fleetQuery } from '../api/query';
import { useAddress } from '../app/address';
import { text } from '../lib/format';
import { ownNamespace } from '../session/namespace';

// Each filter reads and writes one parameter of the URL.
/** A new filter starts again at the first page, with no change unfolded. */
const afresh = { page: '', id: '' };

interface TextProps {
  name: string;
  label: string;
  placeholder?: string;
  suggestions?: string[];
  /** Makes it the view's main box, which filters while the user types. */
  main?: boolean;
}

export function TextFilter({ name, label, placeholder = label, suggestions, main }: TextProps) {
  const [values, change] = useAddress();
  const value = values[name] ?? '';
  const [draft, setDraft] = useState(value);
  const list = useId();
  const commit = (typed: string, replace = false) => change({ [name]: typed, ...(typed !== value && afresh) }, replace);

  useEffect(() => setDraft(value), [value]);
  useEffect(() => {
    if (!main || draft === value) return;
    const timer = setTimeout(() => commit(draft, value !== ''), 200);
    return () => clearTimeout(timer);
  }, [draft]);

  return (
    <>
      <input
        type={main ? 'search' : 'text'}
        name={name}
        aria-label={label}
        placeholder={placeholder}
        list={suggestions && list}
        spellCheck={false}
        autoComplete="off"
        value={draft}
        onChange={({ target, nativeEvent }) => {
          setDraft(target.value);
          const picked = ((nativeEvent as InputEvent).inputType ?? 'insertReplacementText') === 'insertReplacementText';
          if (picked || target.value === '') commit(target.value);
        }}
        onBlur={() => commit(draft.trim())}
        onKeyDown={({ key }) => key === 'Enter' && commit(draft.trim())}
      />
      {suggestions && (
        <datalist id={list}>
          {suggestions.map((suggestion) => (
            <option key={suggestion} value={suggestion} />
          ))}
        </datalist>
      )}
    </>
  );
}

/** The first option is what holds when the URL says nothing. */
export function SelectFilter({
  name,
  label,
  options,
  clears = {},
}: {
  name: string;
  label: string;
  options: [value: string, label: string][];
  /** The parameters that mean nothing once this one has changed. */
  clears?: Record<string, ''>;
}) {
  const [values, change] = useAddress();
  const value = values[name] ?? options[0]?.[0] ?? '';
  const all = options.some(([known]) => known === value) ? options : [...options, [value, value]];
  return (
    <select aria-label={label} value={value} onChange={({ target }) => change({ [name]: target.value, ...afresh, ...clears })}>
      {all.map(([value, label]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </select>
  );
}

/** One that is usually on is turned off by a 0 in the URL. */
export function ToggleFilter({ name, label, usually = false }: { name: string; label: string; usually?: boolean }) {
  const [values, change] = useAddress();
  return (
    <label className="toggle">
      <input
        type="checkbox"
        checked={usually ? values[name] !== '0' : !!values[name]}
        onChange={({ target: { checked } }) => change({ [name]: checked === usually ? '' : String(Number(checked)), ...afresh })}
      />
      {label}
    </label>
  );
}

/** Stands in for a table's headers when its question has failed, which a sort by a cell that is not there makes it do. */
export function ClearSort() {
  const [{ sort }, change] = useAddress();
  return sort && <button onClick={() => change({ sort: '' })}>Clear the sort by {sort.replace(/^-/, '')}</button>;
}

export function ClusterFilter({ name = 'cluster', label = 'Cluster', none = 'All clusters', prefix = '' }) {
  const names = useMembers().data?.map(({ metadata }) => metadata.name) ?? [];
  return (
    <SelectFilter
      name={name}
      label={label}
      options={[['', none], ...names.map((name): [string, string] => [name, prefix + name])]}
    />
  );
}

export function KindFilter({ first }: { first: [id: string, label: string] }) {
  const kinds = [...(useKinds().data?.values() ?? [])].sort((a, b) => a.title.localeCompare(b.title));
  const options = kinds.map(({ id, title }, i): [string, string] => [id, kinds[i - 1]?.title === title ? id : title]);
  return (
    <SelectFilter
      name="kind"
      label="Kind"
      clears={{ sort: '' }}
      options={[first, ...options.filter(([id]) => id !== first[0])]}
    />
  );
}

/** A text box and not a list, for those who may use a namespace but not list them. */
export function NamespaceFilter() {
  const { data } = useAsk({
    ...fleetQuery('namespaces', { kinds: ['namespaces'], groupBy: ['name'], sort: ['name'], limit: 2000 }),
    enabled: !!useKinds().data?.has('namespaces'),
    refetchInterval: every(60_000),
  });
  return (
    <TextFilter
      name="namespace"
      label="Namespace"
      placeholder={ownNamespace() || 'All namespaces'}
      suggestions={data?.groups?.map(({ key }) => text(key.name)) ?? []}
    />
  );
}
