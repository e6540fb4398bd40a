import { X } from 'lucide-react';
import type { Tone } from '../lib/format';
import { createStore } from '../lib/store';
import { Lines, Notice } from '../parts/Notice';

const outcomes = createStore<string, { tone: Tone; lines: string[] }>();

/** Tells what came of a write, in whichever view the user is by then, until they dismiss it. */
export const report = (title: string, tone: Tone, lines: string[]) => outcomes.set(title, { tone, lines });

export function Outcomes() {
  return Array.from(
    outcomes.use((all) => all),
    ([title, { tone, lines }]) => (
      <Notice
        key={title}
        tone={tone}
        title={title}
        action={
          <button className="quiet" aria-label="Dismiss" onClick={() => outcomes.set(title, undefined)}>
            <X />
          </button>
        }
      >
        <Lines of={lines} />
      </Notice>
    ),
  );
}
