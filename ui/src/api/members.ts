import { useAsk } from './client';
import { groupPath, request } from './http';
import { scope } from './session';
import type { Member } from './types';

export const membersPath = `${groupPath}/members`;

/** The members that the dashboard's scope reaches. */
export function useMembers() {
  return useAsk({
    queryKey: ['members'],
    queryFn: async ({ signal }) => {
      const list = await request<{ items: Member[] | null }>(membersPath, { signal });
      return (list.items ?? [])
        .filter((member) => member.status.scopes?.includes(scope))
        .sort((a, b) => a.metadata.name.localeCompare(b.metadata.name, 'en', { numeric: true }));
    },
  });
}

export interface Health {
  tone: 'good' | 'warn' | 'bad';
  label: string;
  message?: string;
}

export function healthOf({ status }: Member): Health {
  const [ready, synced] = ['Ready', 'Synced'].map((type) => status.conditions?.find((condition) => condition.type === type));
  if (ready?.status === 'False') return { tone: 'bad', label: ready.reason ?? 'Not ready', message: ready.message };
  if (ready?.status !== 'True') return { tone: 'warn', label: 'Connecting', message: ready?.message };
  if (synced?.status !== 'True') return { tone: 'warn', label: synced?.reason ?? 'Syncing', message: synced?.message };
  return { tone: 'good', label: 'Healthy' };
}
