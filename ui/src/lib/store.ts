import { useSyncExternalStore } from 'react';

/** A map that outlasts any view, and redraws those that read it. */
export function createStore<K, V>() {
  let entries: ReadonlyMap<K, V> = new Map();
  const listeners = new Set<() => void>();
  const subscribe = (listener: () => void) => {
    listeners.add(listener);
    return () => void listeners.delete(listener);
  };
  return {
    all: () => entries,
    /** Undefined removes the key. */
    set(key: K, value: V | undefined) {
      const next = new Map(entries);
      if (value === undefined) next.delete(key);
      else next.set(key, value);
      entries = next;
      listeners.forEach((listener) => listener());
    },
    use: <T>(pick: (entries: ReadonlyMap<K, V>) => T) => useSyncExternalStore(subscribe, () => pick(entries)),
  };
}
