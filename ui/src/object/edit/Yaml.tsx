import { Download } from 'lucide-react';
import { useAddress } from '../../app/address';
import { download } from '../../lib/download';
import { toYaml } from '../../lib/yaml';
import type { TabProps } from '../ObjectView';
import { Edit } from './Edit';
import { Editor } from './Editor';

export default function Yaml({ of, object }: TabProps) {
  const [{ edit }, change] = useAddress();
  if (edit) return <Edit of={of} object={object} onDone={() => change({ edit: '' }, true)} />;
  const text = toYaml(object);
  return (
    <>
      <div className="toolbar">
        <span className="muted">As {of.cluster} holds it, without managed fields.</span>
        <div className="actions">
          <button onClick={() => download(`${of.name}.yaml`, 'application/yaml', [text])}>
            <Download /> Save a copy
          </button>
        </div>
      </div>
      <Editor label="YAML" text={text} />
    </>
  );
}
