import type { Query } from '@tanstack/react-query';
import { useEffect, useState } from 'react';
import { createStore } from '../lib/store';
import { askedAt, client } from './client';
import { codeOf, openSocket, socketFailure, whyRefused } from './http';
import { moment } from './moment';

export const pause = (milliseconds: number) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** How many times in a row the watch of all topics has failed while a plain request got through. */
const blocked = createStore<'times', number>();

/** Whether something on the way, such as a proxy, drops WebSockets. A single failure may be a server that was restarting. */
export const useAreSocketsBlocked = () => blocked.use((all) => (all.get('times') ?? 0) > 1);

/**
 * Refreshes a topic's questions, or with no topic all, whenever something in a collection changes.
 *
 * The watch is only a bell. It is opened before each refresh, so that no change is missed, and closed at its first
 * event, so that a fleet with thousands of changes a second costs the page no more than one with a few. Between
 * refreshes it rests for some milliseconds, or three times as long as the last took.
 *
 * It returns whether the watch has begun, or has had a second to. A question that waits for that is asked only once.
 */
export function useLive(topic: string | undefined, collection: string | undefined, fieldSelector = '', rest = 500): boolean {
  const [begun, setBegun] = useState(!!moment);
  useEffect(() => {
    if (!collection || moment) return; // the past does not change
    const stop = new AbortController();
    const patience = setTimeout(() => setBegun(true), 1000);
    void follow(topic, collection, fieldSelector, rest, stop.signal, () => setBegun(true));
    return () => {
      clearTimeout(patience);
      stop.abort();
    };
  }, [topic, collection, fieldSelector, rest]);
  return begun;
}

async function follow(
  topic: string | undefined,
  collection: string,
  fieldSelector: string,
  rest: number,
  signal: AbortSignal,
  onBegun: () => void,
) {
  const fromNow = new URLSearchParams({
    watch: 'true',
    sendInitialEvents: 'false',
    resourceVersionMatch: 'NotOlderThan',
    fieldSelector,
  });
  for (let failures = 0; !signal.aborted;) {
    const socket = openSocket(collection, fromNow);
    const close = () => socket.close();
    signal.addEventListener('abort', close);
    const rung = new Promise((resolve) => (socket.onmessage = socket.onclose = resolve)).then(close);
    const opened = await Promise.race([new Promise((resolve) => (socket.onopen = resolve)), rung]);

    const start = performance.now();
    const begun = Date.now();
    onBegun();
    if (opened && !topic) blocked.set('times', 0);
    // After the first failure too, which is how the page learns that the server has gone.
    if (!signal.aborted && (opened || failures === 0)) await refresh(topic, begun, signal);
    const next = performance.now() + Math.max(rest, 3 * (performance.now() - start));
    await rung;
    signal.removeEventListener('abort', close);
    if (!opened && (failures === 0 || !topic) && !signal.aborted) {
      // A proxy may hold a reply back until it has a body or ends, and a quiet watch would have neither.
      const why = await whyRefused(collection, new URLSearchParams([...fromNow, ['timeoutSeconds', '1']]));
      if (codeOf(why) === 405) return poll(topic, rest, signal);
      if (!topic) blocked.set('times', why === socketFailure ? (blocked.all().get('times') ?? 0) + 1 : 0);
    }
    failures = opened ? 0 : failures + 1;
    await pause(opened ? next - performance.now() : Math.min(1000 * failures, 10_000));
    while (document.hidden && !signal.aborted) await pause(1000);
  }
}

/** Stands in for the watch of a kind in OpenSearch, which has none. */
async function poll(topic: string | undefined, rest: number, signal: AbortSignal) {
  for (let took = 0; !signal.aborted;) {
    await pause(Math.max(3000, rest, 3 * took));
    const start = Date.now();
    if (!signal.aborted && !document.hidden) await refresh(topic, start, signal);
    took = Date.now() - start;
  }
}

/** Asks again what was last asked before a time. It waits for answers that are on their way, so that none pile up. */
async function refresh(topic: string | undefined, time: number, signal: AbortSignal) {
  const filter = {
    queryKey: topic ? [topic] : [],
    type: 'active' as const,
    predicate: (query: Query) => askedAt(query) < time && !query.meta?.polledOnly,
  };
  await client.refetchQueries({ ...filter, fetchStatus: 'fetching' }, { cancelRefetch: false });
  if (!signal.aborted) await client.refetchQueries(filter, { cancelRefetch: false });
}
