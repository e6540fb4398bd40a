import type { Finding } from '../api/types';
import { useAddress } from '../app/address';
import { namespaceWarnings } from '../lib/coverage';
import { byNumber, sentence, toneOfSeverity } from '../lib/format';
import { SelectFilter, TextFilter } from '../parts/Filters';
import { ObjectLink } from '../parts/ObjectLink';
import { Some } from '../parts/Some';
import { Status } from '../parts/Status';
import { Report, type Layout } from './Report';
import { useSurvey } from './survey';
import { Verdicts } from './Verdicts';

function Cells({ row }: { row: [Finding, ...Finding[]] }) {
  const [{ severity, check, kind, namespace, name, message, fix }] = row;
  return (
    <>
      <td>
        <Status tone={toneOfSeverity[severity]}>{sentence(severity)}</Status>
        <p className="muted">{check}</p>
      </td>
      <td className="wraps">
        <span className="name">{name}</span>
        <p className="muted">{[kind, namespace].filter(Boolean).join(' · ')}</p>
      </td>
      <td className="prose long">
        {message}
        {fix && <p className="muted">{fix}</p>}
      </td>
      <td className="wraps">
        <Some
          few={4}
          of={row
            .toSorted((a, b) => byNumber(a.cluster, b.cluster))
            .map((finding, i) => (
              <span key={i} className="chip">
                <ObjectLink to={{ apiVersion: '', ...finding }}>{finding.cluster}</ObjectLink>
              </span>
            ))}
        />
      </td>
    </>
  );
}

const layout: Layout<Finding> = {
  noun: 'finding',
  itemsOf: ({ findings = [] }) => findings,
  fields: ['severity', 'check', 'cluster', 'kind', 'namespace', 'name', 'message', 'fix'],
  shared: ['severity', 'check', 'kind', 'namespace', 'name', 'message', 'fix'],
  titles: ['Severity', 'Object', 'Finding, and what to do', 'Clusters'],
  Cells,
};

export function Upgrade() {
  const [{ to }] = useAddress();
  const survey = useSurvey({ check: { upgrade: { to } } });
  // A namespace that no cluster has would be ready in each.
  const verdicts = namespaceWarnings(survey.status).length > 0 ? undefined : survey.status?.verdicts;
  return (
    <Report
      name="upgrade"
      survey={survey}
      layout={layout}
      filters={<TextFilter name="to" label="Target version" placeholder="To: each one’s next" />}
    >
      {verdicts && <Verdicts of={verdicts} />}
    </Report>
  );
}

const levels: [string, string][] = [
  ['', 'Level: baseline'],
  ['restricted', 'Level: restricted'],
];

export function Security() {
  const [{ level }] = useAddress();
  const survey = useSurvey({ check: { security: { level } } });
  const filter = <SelectFilter name="level" label="Pod Security Standard" options={levels} />;
  return <Report name="security" survey={survey} layout={layout} filters={filter} />;
}

const spans = ['30', '7', '90', '365'].map((days): [string, string] => [days, `Expiring in ${days} days`]);

export function Certificates() {
  const [{ days = '30' }] = useAddress();
  // What is no number goes to the server as it is, which says what is wrong with it.
  const survey = useSurvey({ check: { certificates: { within: /^\d+$/.test(days) ? `${24 * Number(days)}h` : days } } });
  const filter = <SelectFilter name="days" label="How far to look ahead" options={spans} />;
  return <Report name="certificates" survey={survey} layout={layout} filters={filter} />;
}
