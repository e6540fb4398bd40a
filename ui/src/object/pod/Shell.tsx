import { SquareTerminal } from 'lucide-react';
import { useEffect, useRef, useState } from 'react';
import { objectPath } from '../../api/object';
import { Notice } from '../../parts/Notice';
import { Empty } from '../../parts/States';
import { Status } from '../../parts/Status';
import type { TabProps } from '../ObjectView';
import { useContainer } from './Containers';
import { attachShell } from './terminal';

interface Session {
  container: string;
}

/** A shell starts with a click, and never by following a link. */
export default function Shell({ of, object }: TabProps) {
  const { container, picker } = useContainer(object);
  const [session, setSession] = useState<Session>();
  const [end, setEnd] = useState<{ problem?: string }>();
  const element = useRef<HTMLDivElement>(null);
  const path = `${objectPath(of)}/exec`;
  useEffect(
    () => session && attachShell(element.current!, path, session.container, (problem) => setEnd({ problem })),
    [session, path],
  );

  const open = () => {
    setEnd(undefined);
    setSession({ container: container.name });
  };
  const running = session && !end;
  return (
    <>
      <div className="toolbar">
        {running ? (
          <select aria-label="Container" title="Close the shell to pick another" disabled>
            <option>{session.container}</option>
          </select>
        ) : (
          picker
        )}
        {running ? (
          <button onClick={() => setSession(undefined)}>Close the shell</button>
        ) : (
          <button className="primary" onClick={open}>
            Open a shell in {of.cluster}
          </button>
        )}
        {session && (
          <div className="actions">
            {running && <span className="muted">Shift+Tab leaves the terminal</span>}
            <Status tone={running ? 'good' : 'idle'}>{running ? `Container ${session.container}` : 'Ended'}</Status>
          </div>
        )}
      </div>
      {end?.problem && <Notice tone="warn">{end.problem}</Notice>}
      {session ? (
        <div className="shell">
          <div ref={element} />
        </div>
      ) : (
        <Empty icon={SquareTerminal} title="No shell is open">
          It runs bash, or else sh, in the container, and ends when you leave this tab.
        </Empty>
      )}
    </>
  );
}
