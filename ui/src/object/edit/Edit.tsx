import { useState } from 'react';
import { codeOf } from '../../api/http';
import { getObject, objectPath, patchObject } from '../../api/object';
import { toYaml } from '../../lib/yaml';
import { Notice } from '../../parts/Notice';
import { Confirm } from '../Confirm';
import type { TabProps } from '../ObjectView';
import { draftOf, drafts, patchOf, rebased, type Draft } from './draft';
import { Editor } from './Editor';

export function Edit({ of, object, onDone }: TabProps & { onDone: () => void }) {
  const key = objectPath(of);
  const [draft, setDraft] = useState(() => drafts.get(key) ?? draftOf(object));
  const [reviewing, setReviewing] = useState(false);
  const [problem, setProblem] = useState('');

  const keep = (next: Draft) => {
    drafts.set(key, next);
    setDraft(next);
    setProblem('');
  };
  const finish = () => {
    drafts.delete(key);
    onDone();
  };
  const review = () => {
    try {
      if (patchOf(draft)) setReviewing(true);
      else setProblem('Nothing has been changed.');
    } catch (error) {
      setProblem((error as Error).message);
    }
  };
  const save = async (draft: Draft): Promise<void> => {
    try {
      const patch = patchOf(draft);
      if (patch) await patchObject(of, patch);
      finish();
    } catch (error) {
      if (codeOf(error) !== 409) throw error;
      const next = rebased(draft, (await getObject(of)).object);
      if (next.draft.resourceVersion === draft.resourceVersion) throw error;
      // If only the status has moved on, the diff that the user confirmed still holds.
      if (toYaml(next.draft.base) === toYaml(draft.base)) return save({ ...draft, resourceVersion: next.draft.resourceVersion });
      keep(next.draft);
      const clashes = next.clashes.length > 0 ? ` You both changed ${next.clashes.join(', ')}.` : '';
      throw new Error(
        `Not saved: someone else has changed this object.${clashes} Your edit is kept, and the diff now shows it against theirs.`,
      );
    }
  };

  return (
    <>
      <div className="toolbar">
        <span className="muted">Editing. Nothing is saved before you have seen the diff.</span>
        <div className="actions">
          <button onClick={finish}>Discard</button>
          <button className="primary" onClick={review}>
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
      {reviewing && (
        <Confirm wide of={of} verb="Save" run={() => save(draft)} onClose={() => setReviewing(false)}>
          <Editor label="Changes" text={draft.text} original={toYaml(draft.base)} />
        </Confirm>
      )}
    </>
  );
}
