import { objectPath, type Ref } from '../../api/object';
import { objectUrl } from '../../app/address';
import { createStore } from '../../lib/store';
import type { Draft } from './draft';

/** Unsaved edits by object. They outlast the view and the object, but in memory only: one may be a Secret's. */
const drafts = createStore<string, { of: Ref; draft: Draft }>();

addEventListener('beforeunload', (event) => drafts.all().size > 0 && event.preventDefault());

export const editUrl = (of: Ref) => `${objectUrl(of.kind.id, of, 'yaml')}?edit=1`;

export const keptDraft = (of: Ref) => drafts.all().get(objectPath(of))?.draft;

/** Undefined discards it. */
export const keepDraft = (of: Ref, draft: Draft | undefined) => drafts.set(objectPath(of), draft && { of, draft });

export const useKeptDraft = (of: Ref) => drafts.use((all) => all.get(objectPath(of))?.draft);

export const useHasDraft = (of: Ref) => drafts.use((all) => all.has(objectPath(of)));

export const useDrafted = () => Array.from(drafts.use((all) => all).values(), ({ of }) => of);
