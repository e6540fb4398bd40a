import { Search } from 'lucide-react';
import { useEffect, useState } from 'react';
import { ApiError } from '../api/http';
import { useAddress } from '../app/address';
import { parseQuestion } from '../lib/question';

interface Mistake {
  /** Counted in characters, from 0. */
  column: number;
  message: string;
}

/** The place in the box's expression that the server refused, if that is what an error is about. */
export function mistakeIn(error: unknown): Mistake | undefined {
  const cause = error instanceof ApiError && error.status.details?.causes?.find(({ field }) => field === 'spec.where');
  const place = cause && /\b\d+:(\d+): (.*)/.exec(cause.message);
  return place ? { column: Number(place[1]) - 1, message: place[2]! } : undefined;
}

export function SearchBox({ mistake }: { mistake?: Mistake }) {
  const [{ q = '' }, change] = useAddress();
  const [draft, setDraft] = useState(q);
  useEffect(() => setDraft(q), [q]);
  const { text, where } = parseQuestion(draft);

  return (
    <form
      className="question"
      role="search"
      onSubmit={(event) => {
        event.preventDefault();
        change({ q: draft });
      }}
    >
      <div className="box">
        <Search />
        <input
          type="search"
          aria-label="Words or CEL"
          aria-invalid={!!mistake}
          aria-describedby={mistake && 'mistake'}
          placeholder="nginx where cells.Status != 'Running'"
          spellCheck={false}
          autoComplete="off"
          autoFocus
          value={draft}
          onChange={({ target }) => setDraft(target.value)}
        />
        {draft && <span className="chip">{where ? (text ? 'words + CEL' : 'CEL') : 'words'}</span>}
        <button className="primary">Search</button>
      </div>
      {mistake && <Pointer input={q} mistake={mistake} />}
    </form>
  );
}

function Pointer({ input, mistake }: { input: string; mistake: Mistake }) {
  const { where, offset } = parseQuestion(input);
  const at = offset + [...where].slice(0, mistake.column).join('').length;
  const token = /^(\w+|.)/u.exec(input.slice(at))?.[0] ?? ' ';
  return (
    <div id="mistake" className="mistake" role="alert">
      <code>
        {input.slice(0, at)}
        <mark>{token}</mark>
        {input.slice(at + token.length)}
      </code>
      <p>{mistake.message}</p>
    </div>
  );
}
