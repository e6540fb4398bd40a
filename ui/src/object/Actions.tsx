import { Pencil, RotateCw, Scaling, Trash2 } from 'lucide-react';
import { useState } from 'react';
import { navigate } from 'wouter/use-browser-location';
import { deleteObject, getObject, patchObject, useMay } from '../api/object';
import { useAddress } from '../app/address';
import { effectOfRestart } from '../lib/restart';
import { Confirm } from './Confirm';
import { editUrl } from './edit/drafts';
import type { TabProps } from './ObjectView';

const restartable = ['deployments.apps', 'statefulsets.apps', 'daemonsets.apps'];

/** The changes that the user may make to an object. */
export function Actions({ of, object }: TabProps) {
  const [{ edit }] = useAddress();
  const [asking, setAsking] = useState<'scale' | 'restart' | 'delete'>();
  const [mayPatch, mayScale, mayDelete] = [useMay(of, 'patch'), useMay(of, 'patch', 'scale'), useMay(of, 'delete')];
  const dialog = { of, onClose: () => setAsking(undefined) };

  return (
    <div className="actions">
      {mayPatch === false && !mayScale && mayDelete === false && <span className="muted">Read-only</span>}
      {mayPatch && (
        <button disabled={!!edit} onClick={() => navigate(editUrl(of))}>
          <Pencil /> Edit
        </button>
      )}
      {mayScale && (
        <button onClick={() => setAsking('scale')}>
          <Scaling /> Scale
        </button>
      )}
      {mayPatch && restartable.includes(of.kind.id) && (
        <button onClick={() => setAsking('restart')}>
          <RotateCw /> Restart
        </button>
      )}
      {mayDelete && (
        <button onClick={() => setAsking('delete')}>
          <Trash2 /> Delete
        </button>
      )}
      {asking === 'scale' && <Scale {...dialog} object={object} />}
      {asking === 'restart' && <Restart {...dialog} object={object} />}
      {asking === 'delete' && <Delete {...dialog} object={object} />}
    </div>
  );
}

function Scale({ of, object, onClose }: TabProps & { onClose: () => void }) {
  const [replicas, setReplicas] = useState(String(object.spec?.replicas ?? ''));
  return (
    <Confirm
      of={of}
      onClose={onClose}
      verb="Scale"
      run={() => patchObject(of, { spec: { replicas: Number(replicas) } }, 'scale')}
    >
      <label>
        Replicas
        <input
          type="number"
          min={0}
          max={2 ** 31 - 1}
          required
          value={replicas}
          onChange={({ target }) => setReplicas(target.value)}
        />
      </label>
    </Confirm>
  );
}

function Restart({ of, object, onClose }: TabProps & { onClose: () => void }) {
  const restart = async () => {
    // The member would accept the patch and replace nothing. The page's copy may be from before the pause.
    if ((await getObject(of)).object.spec.paused) throw new Error('A paused Deployment cannot be restarted: resume it first.');
    return patchObject(of, {
      spec: { template: { metadata: { annotations: { 'kubectl.kubernetes.io/restartedAt': new Date().toISOString() } } } },
    });
  };
  return (
    <Confirm of={of} onClose={onClose} verb="Restart" run={restart}>
      <p>{effectOfRestart(object.spec)}</p>
    </Confirm>
  );
}

function Delete({ of, object, onClose }: TabProps & { onClose: () => void }) {
  const [uid] = useState(object.metadata.uid); // as it was when the user chose to delete
  return (
    <Confirm of={of} onClose={onClose} verb="Delete" danger run={() => deleteObject(of, uid)}>
      <p>What it owns goes with it, and this cannot be undone. Other clusters are left alone.</p>
    </Confirm>
  );
}
