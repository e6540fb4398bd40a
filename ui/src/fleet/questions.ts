import type { QuerySpec } from '../api/types';

const sums = (expression: (resource: string) => string) =>
  ['cpu', 'memory'].map((name) => ({ name, expression: expression(name) }));

export const problems: QuerySpec = { problems: {}, limit: 2000 };

// These two add up what fleetlens capacity does.
export const nodeStates: QuerySpec = {
  kinds: ['nodes'],
  groupBy: ['cluster', 'Status'],
  columns: sums((name) => `object.?status.?allocatable.?${name}.orValue('0')`),
  limit: 10_000,
};
export const requests: QuerySpec = {
  kinds: ['pods'],
  fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!=',
  groupBy: ['cluster'],
  columns: sums((name) => `podRequest(object, '${name}')`),
  limit: 10_000,
};
