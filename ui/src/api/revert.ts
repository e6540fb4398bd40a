import { request } from './http';
import { scope } from './session';

/** What fleetlens revert would print. internal/cli/rollout/outline.go describes each field. */
export interface Outline {
  differences?: { object: string; action: 'Create' | 'Update' | 'Delete'; clusters: string[]; text: string }[];
  warnings?: string[];
  errors?: string[];
  results?: { cluster: string; result: string; detail?: string }[];
  changing?: string[];
  /** The IDs of all changes of the line, by cluster. */
  line: Record<string, string[]>;
  digest: string;
  hasRun: boolean;
}

export interface RevertOf {
  id: string;
  namespace?: string;
  /** The IDs to undo, of those on the line of id. */
  picked: string[];
}

/** Previews the undoing of a change. With the digest of a preview it also writes, if that preview still holds. */
export const revert = (of: RevertOf, confirm?: string, signal?: AbortSignal) =>
  request<Outline>('/apis/dashboard/revert', { method: 'POST', body: { scope, ...of, confirm }, signal });
