import { useVirtualizer } from '@tanstack/react-virtual';
import { Download, ScrollText } from 'lucide-react';
import { useLayoutEffect, useRef } from 'react';
import { objectPath } from '../../api/object';
import { useAddress } from '../../app/address';
import { download } from '../../lib/download';
import { plural } from '../../lib/format';
import { TextFilter, ToggleFilter } from '../../parts/Filters';
import { Notice } from '../../parts/Notice';
import { Empty, Pending } from '../../parts/States';
import { Status } from '../../parts/Status';
import type { TabProps } from '../ObjectView';
import { useContainer } from './Containers';
import { useLog } from './stream';

const lineHeight = 20;
const states = { connecting: ['warn', 'Connecting'], streaming: ['good', 'Streaming'], ended: ['idle', 'Ended'] } as const;

export function Logs({ of, object }: TabProps) {
  const [{ q = '', previous }] = useAddress();
  const { container, status, picker } = useContainer(object);
  const { lines, state, error } = useLog(
    `${objectPath(of)}/log`,
    container,
    !!previous,
    !!status?.state?.running,
    status?.restartCount ?? 0,
  );
  const found = q ? lines.filter((line) => line.toLowerCase().includes(q.toLowerCase())) : lines;
  const [tone, label] = states[state];

  return (
    <>
      <div className="toolbar">
        <TextFilter main name="q" label="Filter lines" />
        {picker}
        <ToggleFilter name="previous" label="Previous run" />
        <div className="actions">
          <span className="muted">{plural(found.length, 'line')}</span>
          <Status tone={tone}>{label}</Status>
          <button
            disabled={found.length === 0}
            onClick={() => download(`${of.name}.log`, 'text/plain', [found.join('\n'), '\n'])}
          >
            <Download /> Download
          </button>
        </div>
      </div>
      {error && lines.length > 0 && <Notice tone="warn">{error.message}</Notice>}
      {found.length > 0 ? (
        <Lines lines={found} />
      ) : lines.length === 0 && (error || state === 'connecting') ? (
        <Pending error={error ?? null} />
      ) : (
        <Empty icon={ScrollText} title={lines.length ? 'No line matches' : 'Nothing has been logged'} />
      )}
    </>
  );
}

/** Keeps the last line in view, unless the user has scrolled away from it. */
function Lines({ lines }: { lines: string[] }) {
  const scroller = useRef<HTMLDivElement>(null);
  const atEnd = useRef(true);
  const rows = useVirtualizer({
    count: lines.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => lineHeight,
    overscan: 40,
  });
  useLayoutEffect(() => {
    if (atEnd.current) scroller.current!.scrollTop = scroller.current!.scrollHeight;
  }, [lines]);
  return (
    <div
      ref={scroller}
      className="log"
      role="region"
      aria-label="Log"
      tabIndex={0}
      onScroll={({ currentTarget: box }) => (atEnd.current = box.scrollHeight - box.scrollTop - box.clientHeight < lineHeight)}
    >
      <div style={{ height: rows.getTotalSize() }}>
        {rows.getVirtualItems().map(({ index, start }) => (
          <div key={index} style={{ top: start }}>
            {lines[index]}
          </div>
        ))}
      </div>
    </div>
  );
}
