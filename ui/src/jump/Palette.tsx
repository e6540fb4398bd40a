import { Search } from 'lucide-react';
import { useEffect, useId, useState, type KeyboardEvent } from 'react';
import { useLocation } from 'wouter';
import { useAsk } from '../api/client';
import { useKinds, type Kind } from '../api/kinds';
import { useMembers } from '../api/members';
import { searchUrl, useAddress } from '../app/address';
import { count, distinct, plural, sentence } from '../lib/format';
import { useSettled } from '../lib/settled';
import { Dialog } from '../parts/Dialog';
import { Names } from '../parts/Some';
import { findObjects, type Found } from './find';
import { fixedPlaces, objectPlaces, type Place } from './places';
import { parseWanted } from './wanted';

const mostPlaces = 50;

/** The places that match some text, the closest first. Objects join them when the server has answered for that very text. */
function usePlaces(input: string) {
  const [{ namespace }] = useAddress();
  const { data: known = new Map<string, Kind>(), error } = useKinds();
  const kinds = [...known.values()];
  const clusters = useMembers().data?.map(({ metadata }) => metadata.name) ?? [];
  const wanted = parseWanted(input, kinds);
  const asks = wanted.words.length > 0;
  const settled = useSettled(input, 150) === input;
  const { data } = useAsk({
    queryKey: ['jump', wanted.words, wanted.kind?.id, wanted.cluster, namespace],
    queryFn: ({ signal }) => findObjects(wanted, known, namespace, signal),
    enabled: asks && settled && known.size > 0,
    // The list holds still under the user's hand.
    meta: { polledOnly: true },
    refetchInterval: false,
    gcTime: 10_000,
  });
  // Without the kinds nothing is asked, so there is nothing to wait for.
  const unasked: Found | undefined =
    asks && error && known.size === 0 ? { rows: [], total: 0, kinds: [], partial: [], failures: [error] } : undefined;
  const found = data ?? unasked;
  const all = [...fixedPlaces(wanted, kinds, clusters, namespace), ...objectPlaces(found?.rows ?? [], wanted, known)];
  const places = all.sort((a, b) => a.distance - b.distance).slice(0, mostPlaces);
  if (found && found.total > 0) {
    const url = searchUrl({
      q: wanted.words.join(' '),
      kind: wanted.kind?.id,
      cluster: wanted.cluster,
      namespace: found.namespace,
    });
    places.push({ url, title: 'Open in Search', note: 'To sort, filter and export', Icon: Search, distance: Infinity });
  }
  const isCut = all.length > mostPlaces || (!!found && found.total > found.rows.length);
  return { places, found, isCut, isSearching: asks && !found, isNarrowed: !!wanted.kind };
}

export function Palette({ onClose, onJump }: { onClose: () => void; onJump: () => void }) {
  const [, navigate] = useLocation();
  const [input, setInput] = useState('');
  // The choice is kept by its URL, so that it stays put when objects arrive.
  const [chosen, choose] = useState<string>();
  const [entered, setEntered] = useState(false);
  const { places, ...coverage } = usePlaces(input);
  const at = Math.max(
    0,
    places.findIndex(({ url }) => url === chosen),
  );
  const list = useId();

  const go = ({ url }: Place) => {
    onClose();
    onJump();
    navigate(url);
  };
  // Someone who types a name and Enter in one go means the best match, which may still be on its way.
  const isCertain = !coverage.isSearching || !!chosen || places[0]?.distance === 0;
  useEffect(() => {
    if (!entered || !isCertain) return;
    setEntered(false);
    if (places[at]) go(places[at]);
  }, [entered, isCertain]);
  useEffect(() => void document.getElementById(`${list}-${at}`)?.scrollIntoView({ block: 'nearest' }), [list, at, input]);

  const onKeyDown = (event: KeyboardEvent) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined || event.nativeEvent.isComposing) return;
    event.preventDefault();
    if (step) choose(places.at((at + step) % places.length)?.url);
    else setEntered(true);
  };
  return (
    <Dialog title="Jump to" onClose={onClose}>
      <div className="palette">
        <input
          role="combobox"
          aria-label="An object, kind, cluster or view"
          aria-autocomplete="list"
          aria-expanded={places.length > 0}
          aria-controls={list}
          aria-activedescendant={places.length > 0 ? `${list}-${at}` : undefined}
          placeholder="An object, kind, cluster or view"
          spellCheck={false}
          autoComplete="off"
          autoCapitalize="off"
          value={input}
          onChange={({ target }) => {
            setInput(target.value);
            choose(undefined);
            setEntered(false);
          }}
          onKeyDown={onKeyDown}
        />
        <ul id={list} role="listbox" aria-label="Places" tabIndex={-1} hidden={places.length === 0}>
          {places.map((place, i) => (
            <li key={place.url} id={`${list}-${i}`} role="option" aria-selected={i === at} onClick={() => go(place)}>
              <place.Icon /> <span className="name clip">{place.title}</span> <span className="muted clip">{place.note}</span>
            </li>
          ))}
        </ul>
        <div className="muted" role="status">
          <Coverage {...coverage} isEmpty={places.length === 0} />
        </div>
      </div>
    </Dialog>
  );
}

interface CoverageProps {
  found?: Found;
  isCut: boolean;
  isEmpty: boolean;
  isSearching: boolean;
  isNarrowed: boolean;
}

/** Says how far the search went. */
function Coverage({ found, isCut, isEmpty, isSearching, isNarrowed }: CoverageProps) {
  if (isSearching) return 'Looking for objects…';
  if (!found) {
    return (
      <>
        Type a name, or narrow it as in <code>svc/web</code> and <code>web@cluster</code>.
      </>
    );
  }
  const { total, kinds, namespace, partial, failures } = found;
  return (
    <>
      {isCut && <p className="short">Not all of the {count(total)} objects that match are listed. Type more to narrow them.</p>}
      {partial.length > 0 && (
        <p className="short">
          The search was partial in <Names of={partial} />.
        </p>
      )}
      {distinct(failures.map(({ message }) => message))
        .slice(0, 1)
        .map((message) => (
          <p key={message} className="short">
            {kinds.length > 0 ? 'Some kinds were not searched' : 'No objects were searched'}. {sentence(message)}
          </p>
        ))}
      {kinds.length > 0 && (
        <p title={kinds.join(', ')}>
          {isEmpty ? 'Nothing matches in' : 'Searched'} {isNarrowed ? kinds[0] : plural(kinds.length, 'kind')}
          {namespace && `, only in ${namespace}`}.{' '}
          {!isNarrowed && (
            <>
              For another, start with it, as in <code>secret/db</code>.
            </>
          )}
        </p>
      )}
    </>
  );
}
