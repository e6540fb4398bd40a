import { useMutation } from '@tanstack/react-query';
import { History } from 'lucide-react';
import { useState } from 'react';
import { useAsk } from '../api/client';
import { codeOf } from '../api/http';
import { moment, now } from '../api/moment';
import { fleetQuery, runQuery } from '../api/query';
import { day, hour, localTime, microTime, minute, urlTime, withLocalTimes, zoneAt } from '../lib/time';
import { Dialog } from '../parts/Dialog';
import { Notice } from '../parts/Notice';
import { urlAt } from './address';

const presets = { '1 minute': minute, '5 minutes': 5 * minute, '15 minutes': 15 * minute, '1 hour': hour, '1 day': day };

/** Shows the present view at a time, unless the server says that it has no record of that time. */
async function goTo(time: number) {
  await runQuery({ at: microTime(time), limit: 1 }).catch((error: unknown) => {
    if (codeOf(error) === 400) throw error; // any other failure is about this question, and not about the time
  });
  location.assign(urlAt(location.href, urlTime(time)));
}

export function TimePicker({ label = 'Look back', quiet }: { label?: string; quiet?: boolean }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button className={quiet ? 'quiet' : undefined} aria-label={label} title={label} onClick={() => setOpen(true)}>
        <History /> {!quiet && label}
      </button>
      {open && <TimeDialog onClose={() => setOpen(false)} />}
    </>
  );
}

function TimeDialog({ onClose }: { onClose: () => void }) {
  const [shown] = useState(now());
  const [typed, setTyped] = useState(localTime(shown));
  // On the night that the clocks go back, the same text stands for two times.
  const time = typed === localTime(shown) ? shown : Date.parse(typed);
  const { mutate, isPending, error } = useMutation({ mutationFn: goTo });
  const probe = useAsk({ ...fleetQuery('past', { at: microTime(shown), limit: 1 }), refetchInterval: false });
  if (probe.error?.message.includes('keeps no history')) {
    return (
      <Dialog title="The past is not recorded" onClose={onClose}>
        <>
          <p>This server keeps no history, so Changes has only what the clusters themselves remember.</p>
          <p>
            To record your kubeconfig’s clusters from now on, run <code>fleetlens local --ui --history-dir DIR</code>. For a team,
            set <code>history.enabled</code> in the chart.
          </p>
        </>
      </Dialog>
    );
  }
  return (
    <Dialog title="See the fleet as it was" onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          mutate(time);
        }}
      >
        <label>
          Time ({zoneAt(time || shown)})
          <input type="datetime-local" step={1} required value={typed} onChange={({ target }) => setTyped(target.value)} />
        </label>
        <div className="chips">
          {Object.entries(presets).map(([name, back]) => (
            <button
              key={name}
              type="button"
              disabled={isPending}
              onClick={() => mutate(Math.floor((now() - back) / 1000) * 1000)}
            >
              {name} {moment ? 'earlier' : 'ago'}
            </button>
          ))}
        </div>
        {error && <Notice tone="bad">{withLocalTimes(error.message)}</Notice>}
        <div className="actions">
          <button type="button" onClick={onClose}>
            Cancel
          </button>
          <button className="primary" disabled={isPending}>
            Show
          </button>
        </div>
      </form>
    </Dialog>
  );
}
