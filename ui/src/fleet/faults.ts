import type { Problem } from '../api/types';

/** One group of problems: a root in each of some clusters, and what follows from them. */
export interface Fault {
  roots: [Problem, ...Problem[]];
  effects: Problem[];
}

/** Keeps the order of the roots, which the server sends first. */
export function faultsOf(problems: Problem[] = []): Fault[] {
  const byGroup = new Map<string, Fault>();
  for (const problem of problems) {
    const fault = byGroup.get(problem.group);
    if (!fault) byGroup.set(problem.group, { roots: [problem], effects: [] });
    else (problem.root ? fault.effects : fault.roots).push(problem);
  }
  return [...byGroup.values()];
}
