import { useIsFetching } from '@tanstack/react-query';
import { useEffect, useState } from 'react';
import { every, useAsk } from './client';
import { groupPath, request } from './http';
import { scope } from './session';
import type { Member } from './types';

export const membersPath = `${groupPath}/members`;

/** How often the members are asked for, and how long the answer may take before the page stops calling itself live. */
const heartbeat = 5000;

/** The members that the dashboard's scope reaches. */
export function useMembers() {
  return useAsk({
    queryKey: ['members'],
    refetchInterval: every(heartbeat),
    queryFn: async ({ signal }) => {
      const list = await request<{ items: Member[] | null }>(membersPath, { signal });
      return (list.items ?? [])
        .filter((member) => member.status.scopes?.includes(scope))
        .sort((a, b) => a.metadata.name.localeCompare(b.metadata.name, 'en', { numeric: true }));
    },
  });
}

/** Whether the server is overdue with an answer. One that is frozen keeps its connections open, so nothing fails. */
export function useIsSilent(): boolean {
  const waiting = useIsFetching({ queryKey: ['members'] }) > 0;
  const [overdue, setOverdue] = useState(false);
  useEffect(() => {
    if (!waiting) return;
    const timer = setTimeout(() => setOverdue(true), heartbeat);
    return () => {
      clearTimeout(timer);
      setOverdue(false);
    };
  }, [waiting]);
  return overdue;
}
