import { codeOf, isPassing } from '../api/http';
import { useAreSocketsBlocked } from '../api/live';
import { useIsSilent, useMembers } from '../api/members';
import { isShared } from '../api/session';

/** Why the page is not live. */
export interface Outage {
  label: string;
  title: string;
  advice: string;
}

export function useOutage(): Outage | undefined {
  const { error } = useMembers();
  const silent = useIsSilent();
  const blocked = useAreSocketsBlocked();
  if (codeOf(error) === 0 && !isShared) {
    return {
      label: 'Stopped',
      title: 'The fleetlens command that served this page has ended, or is out of reach.',
      advice: 'What you see may be out of date. Run the command again, and open the link that it prints.',
    };
  }
  if (isPassing(error)) {
    return {
      label: 'Reconnecting',
      title: 'Disconnected, and trying again.',
      advice: `What you see may be out of date: ${error?.message}`,
    };
  }
  if (silent) return { label: 'No answer', title: 'The server is not answering.', advice: 'What you see may be out of date.' };
  if (!blocked) return undefined;
  return {
    label: 'Not live',
    title: 'WebSockets do not get through.',
    advice: 'Changes show late, and logs and shells do not work. Every proxy on the way to the fleet must pass WebSockets on.',
  };
}
