import { useState } from 'react';
import { maxLines } from '../../object/pod/stream';
import { merged, type Line } from './lines';
import type { Place, StreamState } from './Stream';

/** How often the page takes in what the streams have sent, in milliseconds. */
const beat = 200;

/** Collects the lines and states of many streams. The lines of a pod that has gone stay, since nobody else has them. */
export function useBuffer() {
  const [shown, show] = useState({ lines: [] as Line[], dropped: false, states: new Map<string, StreamState>() });
  const [buffer] = useState(() => {
    let { lines, dropped } = shown;
    let waiting: Line[] = [];
    let timer: number | undefined;
    const states = new Map<string, StreamState>();
    const flush = () => {
      clearTimeout(timer);
      timer = undefined;
      dropped ||= lines.length + waiting.length > maxLines;
      if (waiting.length > 0) lines = merged(lines, waiting).slice(-maxLines);
      waiting = [];
      show({ lines, dropped, states: new Map(states) });
    };
    const soon = () => void (timer ??= window.setTimeout(flush, beat));
    return {
      places: new Map<string, Place>(),
      add(more: Line[]) {
        for (const line of more) waiting.push(line);
        // The timers of a hidden tab may wait for a minute.
        if (waiting.length > maxLines) flush();
        else soon();
      },
      setState(id: string, state: StreamState) {
        states.set(id, state);
        soon();
      },
    };
  });
  return { ...shown, ...buffer };
}
