import { Download } from 'lucide-react';
import { useState } from 'react';
import { codeOf } from '../../api/http';
import { getObject, patchObject, type Ref } from '../../api/object';
import type { KubeObject } from '../../api/types';
import { download } from '../../lib/download';
import { toYaml } from '../../lib/yaml';
import { Dialog } from '../../parts/Dialog';
import { Notice } from '../../parts/Notice';
import { Confirm } from '../Confirm';
import { afterSaving, draftOf, patchOf, rebased, type Draft } from './draft';
import { keepDraft, keptDraft, useKeptDraft } from './drafts';
import { Editor } from './Editor';

interface Props {
  of: Ref;
  /** Undefined if it is gone, or cannot be read or changed, in which case there is a draft. */
  object?: KubeObject;
  onDone: () => void;
}

export function Edit({ of, object, onDone }: Props) {
  const [own, setOwn] = useState(() => keptDraft(of) ?? draftOf(object!));
  const draft = useKeptDraft(of) ?? own;
  const [reviewing, setReviewing] = useState(false);
  const [discarding, setDiscarding] = useState(false);
  const [problem, setProblem] = useState('');

  const keep = (next: Draft) => {
    keepDraft(of, next);
    setOwn(next);
    setProblem('');
  };
  const discard = () => {
    onDone();
    keepDraft(of, undefined);
  };
  const review = () => {
    try {
      if (patchOf(draft)) setReviewing(true);
      else setProblem('Nothing has been changed.');
    } catch (error) {
      setProblem((error as Error).message);
    }
  };
  // Back and Forward lead past the dialog, to where the user can type on while a write waits.
  const isLatest = () => keptDraft(of) === draft;
  const save = async (sent: Draft): Promise<string[]> => {
    try {
      const patch = patchOf(sent);
      const warnings = patch ? await patchObject(of, patch) : [];
      const kept = keptDraft(of);
      keepDraft(of, kept && !isLatest() ? afterSaving(kept, sent) : undefined);
      return warnings;
    } catch (error) {
      if (codeOf(error) !== 409) throw error;
      const next = rebased(sent, (await getObject(of)).object);
      if (next.draft.resourceVersion === sent.resourceVersion) throw error;
      // If only the status has moved on, the diff that the user confirmed still holds.
      if (toYaml(next.draft.base) === toYaml(sent.base)) return save({ ...sent, resourceVersion: next.draft.resourceVersion });
      if (isLatest()) keep(next.draft);
      const clashes = next.clashes.length > 0 ? ` You both changed ${next.clashes.join(', ')}.` : '';
      throw new Error(
        `Not saved: someone else has changed this object.${clashes} Your edit is kept, and the diff now shows it against theirs.`,
      );
    }
  };
  const submit = () => {
    keep(draft);
    return save(draft);
  };

  return (
    <>
      <div className="toolbar">
        <span className="muted">
          {object ? 'Editing. Nothing is saved before you have seen the diff.' : 'Your edit, which cannot be saved now.'}
        </span>
        <div className="actions">
          <button onClick={() => download(`${of.name}.yaml`, 'application/yaml', [draft.text])}>
            <Download /> Download
          </button>
          <button onClick={() => (draft.text === toYaml(draft.base) ? discard() : setDiscarding(true))}>Discard</button>
          <button className="primary" disabled={!object} onClick={review}>
            Review changes
          </button>
        </div>
      </div>
      {problem && (
        <Notice tone="bad">
          <pre>{problem}</pre>
        </Notice>
      )}
      <Editor label="YAML to edit" text={draft.text} onChange={(text) => text !== draft.text && keep({ ...draft, text })} />
      {discarding && (
        <Dialog title="Discard your edit?" onClose={() => setDiscarding(false)}>
          <form
            onSubmit={(event) => {
              event.preventDefault();
              discard();
            }}
          >
            <div className="actions">
              <button type="button" onClick={() => setDiscarding(false)}>
                Keep editing
              </button>
              <button className="danger">Discard the edit</button>
            </div>
          </form>
        </Dialog>
      )}
      {reviewing && (
        <Confirm wide of={of} verb="Save" run={submit} onClose={() => setReviewing(false)} onDone={onDone}>
          <Editor label="Changes" text={draft.text} original={toYaml(draft.base)} />
        </Confirm>
      )}
    </>
  );
}
