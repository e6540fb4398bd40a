// The parts of the API that the dashboard uses. pkg/apis/search/v1alpha1 describes each field.

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace?: string;
    uid: string;
    resourceVersion: string;
    generation?: number;
    creationTimestamp: string;
    deletionTimestamp?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string }[];
    managedFields?: unknown;
  };
  // Each kind has a shape of its own.
  spec?: any;
  status?: any;
}

export interface Member {
  metadata: { name: string; labels?: Record<string, string> };
  status: { conditions?: Condition[]; kubernetesVersion?: string; staleSince?: string; scopes?: string[] };
}

export interface QuerySpec {
  at?: string;
  kinds?: string[];
  clusters?: { clusterNames: string[] };
  namespaces?: string[];
  labelSelector?: string;
  fieldSelector?: string;
  text?: string;
  where?: string;
  columns?: { name: string; expression: string }[];
  sort?: string[];
  limit?: number;
  continue?: string;
  offset?: number;
  groupBy?: string[];
  related?: { cluster: string; kind: string; namespace?: string; name: string };
  drift?: { baseline?: string; includeEqual?: boolean };
  changes?: { since?: string; until?: string; name?: string; all?: boolean; withIDs?: string[]; countBy?: string };
  problems?: { since?: string };
  check?: { upgrade?: { to?: string }; security?: { level?: string }; certificates?: { within?: string } };
  releases?: Record<string, never>;
}

export interface QueryStatus {
  total: number;
  matched: number;
  complete: boolean;
  members?: { name: string; state: 'Current' | 'Stale' | 'Forbidden' | 'LeftOut'; message?: string }[];
  warnings?: string[];
  unknownNamespaces?: string[];
  unevaluated?: { field: string; objects: number; message: string }[];
  continue?: string;
  kinds?: QueryKind[];
  rows?: Row[];
  edges?: Edge[];
  groups?: Group[];
  drift?: Drift[];
  changes?: Change[];
  history?: History;
  problems?: Problem[];
  pods?: { cluster: string; running: number; starting: number; failing: number; finished: number }[];
  findings?: Finding[];
  verdicts?: UpgradeVerdict[];
  releases?: Release[];
  unchecked?: { clusters: string[]; what?: string[]; why: string }[];
}

export interface ObjectRef {
  cluster: string;
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
}

export interface Problem extends ObjectRef {
  severity: 'critical' | 'warning' | 'info';
  since: string;
  reason: string;
  message?: string;
  cause?: string;
  root?: ObjectRef;
  group: string;
  lastChange?: Change;
}

export interface Change extends ObjectRef {
  id: string;
  time: string;
  since?: string;
  type: 'Created' | 'Updated' | 'Deleted';
  manager: string;
  user?: string;
  fields: ChangedField[] | null;
  moreFields?: number;
  health?: string;
  reconstructed?: boolean;
  message?: string;
  group: string;
  states?: { before: Json; after: Json };
}

export interface ChangedField {
  path: string;
  before: Json;
  after: Json;
  hidden?: boolean;
}

export interface History {
  since: string;
  until: string;
  recordedSince?: string;
  gaps?: { clusters: string[]; what?: string[]; why: string; since: string; until?: string }[];
  histogram?: {
    start: string;
    countedSince: string;
    countedUntil: string;
    clusters?: { cluster: string; changes: number[]; failures: number[]; recoveries: number[] }[];
  };
}

export interface Finding extends Omit<ObjectRef, 'apiVersion'> {
  apiVersion?: string;
  check: string;
  severity: Problem['severity'];
  message: string;
  fix?: string;
}

export interface UpgradeVerdict {
  cluster: string;
  from?: string;
  to?: string;
  readiness: 'Ready' | 'Blocked' | 'Unknown' | 'Done';
}

export interface Release {
  cluster: string;
  namespace: string;
  name: string;
  revision: number;
  status: string;
  chart: string;
  version: string;
  appVersion?: string;
  updated?: string;
}

export interface QueryKind {
  apiVersion: string;
  kind: string;
  resource: string;
  namespaced: boolean;
  cells?: { name: string; priority: number }[];
}

export interface Row {
  cluster: string;
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  uid: string;
  created: string;
  cells?: Record<string, Json>;
  columns?: Record<string, Json>;
}

export interface Edge {
  from: string;
  to: string;
  type: 'Owns' | 'Selects' | 'RunsOn' | 'Uses' | 'Reports';
}

export interface Group {
  key: Record<string, Json>;
  count: number;
  sums?: Record<string, Json>;
}

export interface Drift {
  namespace?: string;
  name: string;
  drifted: boolean;
  variants?: { clusters: string[] }[];
  missing?: string[];
  unknown?: string[];
  fields?: { path: string; values: Json[] }[];
}
