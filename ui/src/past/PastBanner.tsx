import { CalendarX, History } from 'lucide-react';
import { useLocationProperty } from 'wouter/use-browser-location';
import { askedMoment, moment } from '../api/moment';
import { clock, zoneAt } from '../lib/time';
import { Empty } from '../parts/States';
import { urlAt } from './address';
import { TimePicker } from './TimePicker';

/** A plain link, since the present is another load of the page. */
function ToThePresent() {
  const href = useLocationProperty(() => urlAt(location.href, undefined));
  return <a href={href}>Return to the present</a>;
}

/** Stands above every view of the past, so that none is taken for the present. */
export function PastBanner() {
  if (!moment) return null;
  return (
    <div className="notice past" role="status">
      <History />
      <div>
        <strong>
          This is the fleet as it was at {clock(moment)} {zoneAt(moment)}.
        </strong>{' '}
        It is read-only, and has no logs. <ToThePresent />
      </div>
      <TimePicker label="Another time" />
    </div>
  );
}

/** Takes the place of the views if the URL's time cannot be read. To show the present instead would mislead. */
export function UnreadableMoment() {
  return (
    <Empty icon={CalendarX} title="The time in this URL cannot be read">
      <p>
        It is <code>{askedMoment?.slice(0, 64)}</code>, and should be such as <code>2026-01-02T15:04:05Z</code>.
      </p>
      <p>
        <ToThePresent />
      </p>
    </Empty>
  );
}
