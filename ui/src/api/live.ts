import { useEffect } from 'react';
import { client } from './client';
import { openSocket } from './http';

export const pause = (milliseconds: number) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Refreshes a topic's questions, or with no topic all, whenever something in a collection changes.
 *
 * The watch is only a bell. It is opened before each refresh, so that no change is missed, and closed at its first
 * event, so that a fleet with thousands of changes a second costs the page no more than one with a few.
 */
export function useLive(topic: string | undefined, collection: string | undefined, fieldSelector = '') {
  useEffect(() => {
    if (!collection) return;
    const stop = new AbortController();
    void follow(topic, collection, fieldSelector, stop.signal);
    return () => stop.abort();
  }, [topic, collection, fieldSelector]);
}

async function follow(topic: string | undefined, collection: string, fieldSelector: string, signal: AbortSignal) {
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
    // After the first failure too, which is how the page learns that the server has gone.
    if (!signal.aborted && (opened || failures === 0)) await refresh(topic);
    const next = performance.now() + Math.max(500, 3 * (performance.now() - start));
    await rung;
    signal.removeEventListener('abort', close);
    failures = opened ? 0 : failures + 1;
    await pause(opened ? next - performance.now() : Math.min(1000 * failures, 10_000));
    while (document.hidden && !signal.aborted) await pause(1000);
  }
}

async function refresh(topic: string | undefined) {
  const filter = { queryKey: topic ? [topic] : [], type: 'active' as const };
  // An answer that is on its way may be from before the watch began.
  await client.refetchQueries({ ...filter, fetchStatus: 'fetching' }, { cancelRefetch: false });
  await client.invalidateQueries(filter, { cancelRefetch: false });
}
