import { Download, ScrollText } from 'lucide-react';
import { useMemo } from 'react';
import { isPassing } from '../../api/http';
import { useKinds } from '../../api/kinds';
import { objectPath } from '../../api/object';
import type { Row } from '../../api/types';
import { useAddress } from '../../app/address';
import { download } from '../../lib/download';
import { count, distinct, plural } from '../../lib/format';
import { groupBy } from '../../lib/group';
import { zoneAt } from '../../lib/time';
import { maxLines } from '../../object/pod/stream';
import { SelectFilter, TextFilter, ToggleFilter } from '../../parts/Filters';
import { LogLines } from '../../parts/LogLines';
import { Folded, Gaps, Notice } from '../../parts/Notice';
import { Names } from '../../parts/Some';
import { Empty, Pending } from '../../parts/States';
import { Status } from '../../parts/Status';
import { usePods, type Workload } from '../answers';
import { useBuffer } from './buffer';
import { LabelledLine } from './LabelledLine';
import { millisecondsOf, type Line } from './lines';
import { byClaim, hasLog, labelOf, sourcesOf, type Source } from './sources';
import { Stream, tailLines, type StreamState } from './Stream';

/** A browser opens its WebSockets to one host one after another, and allows about 250 for all tabs together. */
const maxStreams = 40;

const written = (line: Line) => `${new Date(millisecondsOf(line)).toISOString()} ${labelOf(line.source)} ${line.text}\n`;

const choices = (none: string, names: string[]) => ['', ...names].map((name): [string, string] => [name, name || none]);

/** Which containers of the copies' pods the URL asks for, and which of them get a stream. */
function useSources(workload: Workload, copies: Row[]) {
  const [{ cluster, container, ...toggles }] = useAddress();
  const previous = !!toggles.previous;
  const picked = copies.filter((copy) => !cluster || copy.cluster === cluster);
  const { pods, status, error, cut } = usePods(workload, picked);
  const all = sourcesOf(pods);
  const wanted = all.filter(({ name }) => !container || name === container);
  const readable = byClaim(wanted.filter((source) => hasLog(source, previous)));
  const unstarted = pods
    .filter((pod) => !sourcesOf([pod]).some((source) => hasLog(source, false)))
    .map((pod) => `${pod.cluster} ${pod.name}`);
  return {
    previous,
    read: readable.slice(0, maxStreams),
    leftOut: readable.slice(maxStreams).map(labelOf),
    unstarted,
    containers: distinct(all.map(({ name }) => name)).sort(),
    isListing: picked.length > 0 && !status,
    status,
    error,
    cut,
  };
}

interface Props {
  workload: Workload;
  copies: Row[];
}

/** The logs of a workload's pods in every cluster, as one log in the order of the nodes' times. */
export function MergedLogs({ workload, copies }: Props) {
  // The lines are drawn five times a second. Thousands of pods are sorted here, apart from that.
  return <Log workload={workload} copies={copies} sources={useSources(workload, copies)} />;
}

function Log({ workload, copies, sources }: Props & { sources: ReturnType<typeof useSources> }) {
  const { previous, read, leftOut, unstarted, containers, isListing, status, error, cut } = sources;
  const [{ q = '', ...toggles }] = useAddress();
  const follow = toggles.follow !== '0' && !previous;
  const kind = useKinds().data?.get('pods');
  const { lines, dropped, states, places, add, setState } = useBuffer();
  const found = useMemo(() => {
    const text = q.toLowerCase();
    return text ? lines.filter((line) => `${labelOf(line.source)} ${line.text}`.toLowerCase().includes(text)) : lines;
  }, [lines, q]);
  // The marks in the log are easily missed: they scroll away, and a filter hides them.
  const withGaps = useMemo(() => distinct(lines.filter(({ isGap }) => isGap).map(({ source }) => labelOf(source))), [lines]);
  const stateOf = ({ id }: Source) => states.get(id) ?? 'connecting';
  const clusters = copies.map((copy) => copy.cluster);

  return (
    <>
      {kind &&
        read.map((source) => (
          <Stream
            key={source.id}
            {...{ source, previous, follow, places }}
            path={`${objectPath({ kind, cluster: source.cluster, namespace: workload.namespace, name: source.pod })}/log`}
            onLines={add}
            onState={(state) => setState(source.id, state)}
          />
        ))}
      <div className="toolbar">
        <TextFilter main name="q" label="Filter lines" placeholder="Filter by text or pod" />
        <SelectFilter name="cluster" label="Cluster" options={choices('All clusters', clusters)} />
        <SelectFilter name="container" label="Container" options={choices('All containers', containers)} />
        <ToggleFilter name="previous" label="Previous run" />
        {!previous && <ToggleFilter usually name="follow" label="Follow" />}
        <div className="actions">
          <span className="muted">{plural(found.length, 'line')}</span>
          {read.length > 0 && <Progress states={read.map(stateOf)} total={read.length + leftOut.length} />}
          <button
            disabled={found.length === 0}
            onClick={() => download(`${workload.name}.log`, 'text/plain', found.map(written))}
          >
            <Download /> Download
          </button>
        </div>
      </div>
      <Gaps of={status && { members: status.members?.filter(({ state }) => state !== 'Stale') }} error={error} />
      <Failures of={read.map((source) => [source, stateOf(source)])} />
      {withGaps.length > 0 && (
        <Notice tone="warn" title={`Lines may be missing: ${plural(withGaps.length, 'container')}.`}>
          A line that starts with [Fleetlens] marks each place in the log of <Names few={2} of={withGaps} />.
        </Notice>
      )}
      {cut && (
        <Notice tone="warn" title="There are more pods than were listed.">
          Pick a cluster to read the rest.
        </Notice>
      )}
      {leftOut.length > 0 && (
        <Notice tone="warn" title={`Left out: ${plural(leftOut.length, 'container')}.`}>
          At most {maxStreams} are read at once, first those that are failing. Pick a cluster or a container to read{' '}
          <Names few={2} of={leftOut} />.
        </Notice>
      )}
      {unstarted.length > 0 && !previous && (
        <Notice tone="idle" title="No log yet.">
          No container has started in <Names few={2} of={unstarted} />.
        </Notice>
      )}
      {found.length > 0 ? (
        <LogLines
          lines={found}
          render={(line) => (
            <LabelledLine
              line={line}
              workload={workload}
              hue={clusters.indexOf(line.source.cluster)}
              withContainer={containers.length > 1}
            />
          )}
        />
      ) : lines.length > 0 ? (
        <Empty icon={ScrollText} title="None of these lines matches" />
      ) : isListing || read.some((source) => stateOf(source) === 'connecting') ? (
        <Pending error={error} />
      ) : (
        <Empty
          icon={ScrollText}
          title={
            read.length > 0 ? 'No line has been read' : previous ? 'No container has a previous run' : 'There is no log to read'
          }
        />
      )}
      <p className="limits muted">
        {dropped ? (
          <strong>Only the latest {count(maxLines)} lines are kept. </strong>
        ) : (
          `Up to ${count(maxLines)} lines are kept. `
        )}
        Each container starts with its last {tailLines}. Times are the nodes’, in {zoneAt(Date.now())}.
      </p>
    </>
  );
}

function Progress({ states, total }: { states: StreamState[]; total: number }) {
  const number = (wanted: StreamState) => states.filter((state) => state === wanted).length;
  const [streaming, ended] = [number('streaming'), number('ended')];
  return (
    <Status tone={streaming + ended < total ? 'warn' : streaming > 0 ? 'good' : 'idle'}>
      {streaming > 0 ? 'Streaming' : 'Read'} {count(streaming + ended)} of {plural(total, 'container')}
    </Status>
  );
}

/** Names the containers whose logs could not be read. Those of a cluster that is away have one reason, which is given once. */
function Failures({ of }: { of: [Source, StreamState][] }) {
  const failures = of.flatMap(([source, state]) =>
    state instanceof Error
      ? { label: labelOf(source), why: `${isPassing(state) ? ', still trying' : ''}: ${state.message}` }
      : [],
  );
  return (
    failures.length > 0 && (
      <Notice tone="warn" title={`Could not be read: ${plural(failures.length, 'container')}.`}>
        <Folded
          of={[...groupBy(failures, ({ why }) => why)].map(([why, alike]) => (
            <>
              <Names few={1} of={alike.map(({ label }) => label)} />
              {why}
            </>
          ))}
        />
      </Notice>
    )
  );
}
