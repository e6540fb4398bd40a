import type { Json, KubeObject } from '../../api/types';
import { isFields, mergePatch, rebase } from '../../lib/merge';
import { fromYaml, toYaml } from '../../lib/yaml';

/** An edit, and the state of the object that it is an edit of. */
export interface Draft {
  base: { [key: string]: Json };
  resourceVersion: string;
  text: string;
}

/** Starts an edit of what a user can change. */
export function draftOf({ status: _, ...object }: KubeObject): Draft {
  const { resourceVersion, generation: __, ...metadata } = object.metadata;
  const base = { ...object, metadata } as Draft['base'];
  return { base, resourceVersion, text: toYaml(base) };
}

function parsed({ text }: Draft) {
  const value = fromYaml(text);
  if (!isFields(value)) throw new Error('The YAML must be one object.');
  return value;
}

/** The patch that saves a draft, or undefined if it changes nothing. It fails on any but the draft's version. */
export function patchOf(draft: Draft) {
  const patch = mergePatch(draft.base, parsed(draft));
  JSON.stringify(patch, (key, value) => {
    if (typeof value === 'number' && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
      throw new Error(`${key} holds a number that a browser would round. Make this change with kubectl.`);
    }
    return value;
  });
  if (Object.keys(patch).length === 0) return undefined;
  return { ...patch, metadata: { ...(patch.metadata as object), resourceVersion: draft.resourceVersion } };
}

/** A draft that was typed on while an earlier state of it was being saved: what was saved is no longer a change. */
export const afterSaving = (draft: Draft, saved: Draft): Draft => ({ ...draft, base: parsed(saved) });

/** The same changes, made to a newer state of the object. */
export function rebased(draft: Draft, latest: KubeObject): { draft: Draft; clashes: string[] } {
  const next = draftOf(latest);
  const { merged, clashes } = rebase(draft.base, parsed(draft), next.base);
  return { draft: { ...next, text: toYaml(merged) }, clashes };
}
