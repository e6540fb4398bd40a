import { Download, ScrollText } from 'lucide-react';
import { objectPath } from '../../api/object';
import { useAddress } from '../../app/address';
import { hasRun, reportOf } from '../../lib/containers';
import { download } from '../../lib/download';
import { count, plural, sentence } from '../../lib/format';
import { DownloadButton } from '../../parts/DownloadButton';
import { TextFilter, ToggleFilter } from '../../parts/Filters';
import { LogLines } from '../../parts/LogLines';
import { Notice } from '../../parts/Notice';
import { Empty, Pending } from '../../parts/States';
import { Status } from '../../parts/Status';
import type { TabProps } from '../ObjectView';
import { useContainer } from './Containers';
import { maxLines, tailLines, useLog, wholeLog } from './stream';

const states = { connecting: ['warn', 'Connecting'], streaming: ['good', 'Streaming'], ended: ['idle', 'Ended'] } as const;

export function Logs({ of, object }: TabProps) {
  const [{ q = '', previous, more }, change] = useAddress();
  const { container, picker } = useContainer(object);
  const source = {
    path: `${objectPath(of)}/log`,
    container: container.name,
    previous: !!previous,
    tail: more ? maxLines : tailLines,
  };
  const run = hasRun(container) ? `${object.metadata.uid}/${container.status!.restartCount}` : undefined;
  const { lines, cut, state, error } = useLog(source, run, !!container.status?.state?.running);
  const found = q ? lines.filter((line) => line.toLowerCase().includes(q.toLowerCase())) : lines;
  const unstarted = run === undefined && lines.length === 0;
  const [tone, label] = states[state];

  return (
    <>
      <div className="toolbar">
        <TextFilter main name="q" label="Filter lines" />
        {picker}
        <ToggleFilter name="previous" label="Previous run" />
        <div className="actions">
          <span className="muted">{plural(found.length, 'line')}</span>
          {!unstarted && <Status tone={tone}>{label}</Status>}
          <button
            disabled={found.length === 0}
            onClick={() => download(`${of.name}.log`, 'text/plain', [found.join('\n'), '\n'])}
          >
            <Download /> Download
          </button>
        </div>
      </div>
      {error && lines.length > 0 && <Notice tone="warn">{error.message}</Notice>}
      {cut && (
        <div className="toolbar" role="status">
          <span>Only the last {plural(lines.length, 'line')} are shown and filtered. There may be earlier ones.</span>
          <div className="actions">
            {source.tail < maxLines && <button onClick={() => change({ more: '1' })}>Load up to {count(maxLines)}</button>}
            <DownloadButton
              label="Download the whole log"
              name={`${of.name}.log`}
              type="text/plain"
              parts={() => wholeLog(source)}
            />
          </div>
        </div>
      )}
      {found.length > 0 ? (
        <LogLines lines={found} render={(line) => line} />
      ) : !container.image ? (
        <Empty title={`The pod has no container ${container.name}`} />
      ) : unstarted ? (
        <Empty icon={ScrollText} title={`Container ${container.name} has not started`}>
          {object.spec.nodeName ? sentence(reportOf(container).details[0]) : 'The pod has not been given a node.'}
        </Empty>
      ) : lines.length === 0 && (error || state === 'connecting') ? (
        <Pending error={error ?? null} />
      ) : (
        <Empty
          icon={ScrollText}
          title={lines.length ? (cut ? 'None of these lines matches' : 'No line matches') : 'Nothing has been logged'}
        />
      )}
    </>
  );
}
