import type { QuerySpec } from '../api/types';

const sums = (expression: (resource: string) => string) =>
  ['cpu', 'memory'].map((name) => ({ name, expression: expression(name) }));

export const podStates: QuerySpec = { kinds: ['pods'], groupBy: ['cluster', 'Status', 'Ready'], limit: 10_000 };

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

const ended = ['Completed', 'Succeeded', 'Terminating'];
const partlyReady = "cells.Ready != '1/1' && !cells.Ready.endsWith('/' + cells.Ready.split('/')[0])";
const fewerReady = "int(cells.Ready.split('/')[0]) < int(cells.Ready.split('/')[1])";

/** What broken means, by cells alone, which the server reads without opening the objects. isBroken says it of a group. */
export const checks = {
  nodes: {
    title: 'Nodes',
    where: "!cells.Status.startsWith('Ready')",
    isBroken: (status: string) => !status.startsWith('Ready'),
  },
  pods: {
    title: 'Pods',
    where: `cells.Status == 'Running' ? ${partlyReady} : !(cells.Status in ['${ended.join("', '")}'])`,
    isBroken: (status: string, ready: string) => (status === 'Running' ? !/^(\d+)\/\1$/.test(ready) : !ended.includes(status)),
  },
  'deployments.apps': { title: 'Deployments', where: fewerReady },
  'statefulsets.apps': { title: 'StatefulSets', where: fewerReady },
  'daemonsets.apps': { title: 'DaemonSets', where: 'cells.Ready < cells.Desired' },
};

export type Checked = keyof typeof checks;

const messages = [
  "object.?status.?containerStatuses.orValue([]).map(c, c.?state.?waiting.?message.orValue(''))",
  "object.?status.?conditions.orValue([]).filter(c, c.status != 'True' && c.type in ['Ready', 'PodScheduled', 'Available']).map(c, c.?message.orValue(''))",
  "[object.?status.?message.orValue('')]",
].join(' + ');

export const brokenOnes = (id: Checked): QuerySpec => ({
  kinds: [id],
  where: checks[id].where,
  columns: [{ name: 'messages', expression: messages }],
  sort: ['-created'],
  limit: 25,
});
