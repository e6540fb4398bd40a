import { Download } from 'lucide-react';
import type { Ref } from '../../api/object';
import type { KubeObject } from '../../api/types';
import { useAddress } from '../../app/address';
import { download } from '../../lib/download';
import { toYaml } from '../../lib/yaml';
import { Edit } from './Edit';
import { Editor } from './Editor';

export default function Yaml({ of, object, editing }: { of: Ref; object?: KubeObject; editing: boolean }) {
  const [, change] = useAddress();
  if (editing) return <Edit of={of} object={object} onDone={() => change({ edit: '' }, true)} />;
  const text = toYaml(object);
  return (
    <>
      <div className="toolbar">
        <span className="muted">As {of.cluster} holds it, without managed fields.</span>
        <div className="actions">
          <button onClick={() => download(`${of.name}.yaml`, 'application/yaml', [text])}>
            <Download /> Download
          </button>
        </div>
      </div>
      <Editor label="YAML" text={text} />
    </>
  );
}
