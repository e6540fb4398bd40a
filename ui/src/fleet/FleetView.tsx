import { Boxes } from 'lucide-react';
import { codeOf } from '../api/http';
import { useMembers } from '../api/members';
import { count, distinct, plural } from '../lib/format';
import { Heading } from '../parts/Heading';
import { Empty, Pending, shown } from '../parts/States';
import { Status } from '../parts/Status';
import { useAnswers } from './answers';
import { faultsOf } from './faults';
import { healthOf } from './health';
import { Problems } from './Problems';
import { Shortfalls } from './Shortfalls';
import { Tile } from './Tile';
import { totalsOf } from './totals';

export function FleetView() {
  const query = useMembers();
  const members = shown(query);
  const answers = useAnswers();
  const all = Object.values(answers);

  // Someone who may not list the members still learns their names from a query.
  const asked = distinct(all.flatMap(({ status }) => status?.members?.map(({ name }) => name) ?? []));
  const names = members?.map(({ metadata }) => metadata.name) ?? (codeOf(query.error) === 403 ? asked : undefined);
  const judgement = answers.problems.error ? undefined : answers.problems.status;
  const healths = names?.map((name, i) => healthOf(name, members?.[i], judgement)) ?? [];
  const unwell = healths.filter(({ tone }) => tone === 'warn' || tone === 'bad').length;
  const broken = faultsOf(answers.problems.status?.problems).length;
  return (
    <>
      <Heading title="Fleet" note={names && plural(names.length, 'cluster') + (unwell ? `, ${unwell} not healthy` : '')}>
        <span className="muted aside">CPU and memory: requested / allocatable</span>
        {broken > 0 && (
          <button onClick={() => document.getElementById('broken')?.scrollIntoView()}>
            <Status tone="bad">{count(broken)} broken</Status>
          </button>
        )}
      </Heading>
      {!names ? (
        <Pending error={query.error} />
      ) : members?.length === 0 ? (
        <Empty icon={Boxes} title="This scope has no members">
          A cluster appears here as soon as it joins.
        </Empty>
      ) : (
        <>
          <Shortfalls of={all} />
          <div className="page">
            <div className="tiles">
              {names.map((name, i) => (
                <Tile key={name} name={name} member={members?.[i]} health={healths[i]!} totals={totalsOf(answers, name)} />
              ))}
            </div>
            <Problems answer={answers.problems} />
          </div>
        </>
      )}
    </>
  );
}
