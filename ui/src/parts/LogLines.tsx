import { useVirtualizer } from '@tanstack/react-virtual';
import { useLayoutEffect, useRef, type ReactNode } from 'react';

const lineHeight = 20;

/** Keeps the last line in view, unless the user has scrolled away from it. */
export function LogLines<T>({ lines, render }: { lines: T[]; render: (line: T) => ReactNode }) {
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
            {render(lines[index]!)}
          </div>
        ))}
      </div>
    </div>
  );
}
