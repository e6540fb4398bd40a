import { queryOptions } from '@tanstack/react-query';
import { every, useAsk } from './client';
import { ApiError, codeOf, isPassing, request, scopePath, send, warningsOf } from './http';
import { collectionPath, type Kind } from './kinds';
import { moment } from './moment';
import { byName, runQuery, within } from './query';
import type { KubeObject } from './types';

/** One object of one member. */
export interface Ref {
  cluster: string;
  kind: Kind;
  namespace: string;
  name: string;
}

export const qualifiedName = (ref: Ref) => `${ref.name}@${ref.cluster}`;

export const objectPath = (ref: Ref) => `${collectionPath(ref.kind, ref.namespace)}/${encodeURIComponent(qualifiedName(ref))}`;

const noSuchCluster = 'NoSuchCluster';

/** Whether an object was not found because its cluster is not in the scope. The object may well exist. */
export const isClusterGone = (error: unknown) => error instanceof ApiError && error.status.reason === noSuchCluster;

/** A 404 does not tell a missing object from a missing cluster. A query does, and needs no right to list the members. */
async function checkCluster({ cluster, kind, namespace, name }: Ref, signal?: AbortSignal) {
  try {
    await runQuery({ kinds: [kind.id], ...within(cluster, namespace), fieldSelector: byName(name), limit: 1 }, signal);
  } catch (error) {
    if (error instanceof ApiError && error.status.details?.causes?.some(({ field }) => field?.startsWith('spec.clusters'))) {
      throw new ApiError(404, { reason: noSuchCluster, message: `The cluster ${cluster} is not in this scope.` });
    }
    if (isPassing(error)) throw error;
  }
}

export async function getObject(ref: Ref, signal?: AbortSignal) {
  const reply = await send(objectPath(ref), { signal }).catch(async (error: unknown) => {
    if (codeOf(error) === 404) await checkCluster(ref, signal);
    throw error;
  });
  return { object: asInMember(await reply.json(), ref.cluster), warnings: warningsOf(reply) };
}

// A write returns its warnings.

export const patchObject = (ref: Ref, patch: unknown, subresource = '') =>
  send(`${objectPath(ref)}${subresource && '/' + subresource}?fieldManager=fleetlens-dashboard&fieldValidation=Strict`, {
    method: 'PATCH',
    body: patch,
  }).then(warningsOf);

/**
 * Deletes the object that the user was looking at, and not another that has taken its name. Without a policy, a Job or a
 * ReplicationController would leave its pods behind.
 */
export const deleteObject = (ref: Ref, uid: string) =>
  send(objectPath(ref), {
    method: 'DELETE',
    body: { apiVersion: 'v1', kind: 'DeleteOptions', preconditions: { uid }, propagationPolicy: 'Background' },
  }).then(warningsOf);

const clusterKey = 'fleetlens.io/cluster';
const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';

/**
 * Takes off what reading by name@cluster added, so that YAML copied from the page is the member's own. Edits are
 * sent as patches, so nothing depends on this but what is shown.
 */
function asInMember(object: KubeObject & Record<string, any>, cluster: string): KubeObject {
  const { metadata, spec } = object;
  const suffix = `@${cluster}`;
  const unqualify = (holder: any, key = 'name') => {
    if (typeof holder?.[key] === 'string' && holder[key].endsWith(suffix)) holder[key] = holder[key].slice(0, -suffix.length);
  };
  const unmark = (holder: any, key: string) => {
    if (holder?.[key]?.[clusterKey] === undefined) return;
    delete holder[key][clusterKey];
    if (Object.keys(holder[key]).length === 0 && key !== 'selector') delete holder[key];
  };
  if (metadata.annotations?.[lastApplied]) {
    metadata.annotations[lastApplied] = metadata.annotations[lastApplied].replace(
      `"${metadata.name}"`,
      `"${metadata.name.slice(0, -suffix.length)}"`,
    );
  }
  const named = [
    metadata,
    ...(metadata.ownerReferences ?? []),
    spec?.scaleTargetRef,
    object.involvedObject,
    object.regarding,
    object.related,
  ];
  named.forEach((holder) => unqualify(holder));
  unqualify(spec, 'nodeName');
  unmark(metadata, 'labels');
  unmark(metadata, 'annotations');
  unmark(spec?.template?.metadata, 'labels');
  unmark(spec, 'selector');
  unmark(spec?.selector, 'matchLabels');
  delete metadata.managedFields;
  return object;
}

/** The question whether the member, its write policy and the scope all let the user do something. */
export function accessReview(ref: Ref, verb: string, subresource = '') {
  const { group, resource } = ref.kind;
  const resourceAttributes = { verb, group, resource, subresource, namespace: ref.namespace, name: qualifiedName(ref) };
  return queryOptions({
    queryKey: ['may', resourceAttributes],
    staleTime: 30_000,
    refetchInterval: every(60_000),
    queryFn: () =>
      request<{ status: { allowed: boolean } }>(`${scopePath}/apis/authorization.k8s.io/v1/selfsubjectaccessreviews`, {
        method: 'POST',
        body: { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview', spec: { resourceAttributes } },
      }),
  });
}

/** The answer to an accessReview. Undefined until there is one. */
export function useMay(ref: Ref, verb: string, subresource = ''): boolean | undefined {
  const offered = !moment && (!subresource || ref.kind.subresources.includes(subresource));
  const { data, error } = useAsk({ ...accessReview(ref, verb, subresource), enabled: offered });
  // A member that could not be asked has not said no.
  return offered && (data?.status.allowed ?? (error && !isPassing(error) ? false : undefined));
}
