import { Link } from 'wouter';
import { collectionPath, useKinds } from '../api/kinds';
import { useLive } from '../api/live';
import type { QuerySpec } from '../api/types';
import { searchUrl, useAddress } from '../app/address';
import { byNumber, count, text } from '../lib/format';
import { Some } from '../parts/Some';
import { Report, type Layout } from './Report';
import { topic, useSurvey } from './survey';

// This asks what fleetlens images does. The server gives each image in its shortest spelling.
const question: QuerySpec = {
  kinds: ['pods'],
  fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed',
  columns: [{ name: 'image', expression: 'images(object)' }],
  groupBy: ['image', 'cluster'],
  limit: 10_000,
};

interface Use {
  image: string;
  repository: string;
  version: string;
  cluster: string;
  pods: number;
}

function Cells({ row }: { row: [Use, ...Use[]] }) {
  const [{ namespace }] = useAddress();
  const [{ image, repository, version }] = row;
  const podsUrl = (cluster?: string) =>
    searchUrl({ kind: 'pods', cluster, namespace, q: `${repository} where ${JSON.stringify(image)} in images(object)` });
  return (
    <>
      <td>
        <Link className="name" href={podsUrl()}>
          {repository}
        </Link>
      </td>
      <td data-title="Version">
        <code title={version}>{version.replace(/(sha\d+:\w{12})\w+/, '$1…')}</code>
      </td>
      <td data-title="Pods">{count(row.reduce((sum, { pods }) => sum + pods, 0))}</td>
      <td className="wraps prose" data-title="Clusters">
        <Some
          of={row.map(({ cluster, pods }) => (
            <Link key={cluster} className="chip" href={podsUrl(cluster)}>
              {cluster} <span className="muted">({count(pods)})</span>
            </Link>
          ))}
        />
      </td>
    </>
  );
}

const layout: Layout<Use> = {
  noun: 'image',
  itemsOf: ({ groups = [] }) =>
    groups
      .filter(({ key }) => key.image)
      .map(({ key, count: pods }) => {
        const image = text(key.image);
        // A colon before the last slash is a registry's port.
        const [, repository = image, version = ''] = /^([^@]*?)[:@]([^/]*)$/.exec(image) ?? [];
        return { image, repository, version, cluster: text(key.cluster), pods };
      })
      .sort((a, b) => byNumber(a.repository, b.repository) || byNumber(a.version, b.version) || byNumber(a.cluster, b.cluster)),
  fields: ['image', 'repository', 'version', 'cluster', 'pods'],
  shared: ['image'],
  titles: ['Image', 'Version', 'Pods', 'Clusters'],
  Cells,
};

/** The images of the pods that have not ended. */
export function Images() {
  const [{ namespace }] = useAddress();
  const survey = useSurvey(question, { watched: true });
  const pods = useKinds().data?.get('pods');
  useLive(topic, survey.status && pods && collectionPath(pods, namespace), '', 10_000);
  return <Report name="images" survey={survey} layout={layout} />;
}
