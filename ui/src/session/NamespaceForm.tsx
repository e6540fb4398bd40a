import { useMutation } from '@tanstack/react-query';
import { useState } from 'react';
import { Notice } from '../parts/Notice';
import { chooseNamespace, ownNamespace } from './namespace';
import { isRefusedPods } from './state';

const namespacePattern = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

/** Takes the namespace that stands in for all. One whose pods are refused is taken the second time: it may have other things. */
export function NamespaceForm() {
  const [typed, setTyped] = useState(ownNamespace());
  const [doubted, setDoubted] = useState('');
  const { mutate, error, isPending } = useMutation({
    mutationFn: async (namespace: string) => {
      if (!namespacePattern.test(namespace)) throw new Error('A namespace has lower-case letters, digits and "-".');
      if (namespace !== doubted && (await isRefusedPods(namespace))) {
        setDoubted(namespace);
        throw new Error(`No cluster lets you list the pods of ${namespace}. Check the name, or choose it again.`);
      }
      chooseNamespace(namespace);
    },
  });
  return (
    <form
      className="own-namespace"
      onSubmit={(event) => {
        event.preventDefault();
        mutate(typed.trim());
      }}
    >
      <label>
        Your namespace
        <input value={typed} autoComplete="off" spellCheck={false} onChange={({ target }) => setTyped(target.value)} />
      </label>
      {error && <Notice tone="bad">{error.message}</Notice>}
      <div className="actions">
        <button type="button" onClick={() => chooseNamespace('')}>
          Show all namespaces
        </button>
        <button className="primary" disabled={isPending || !typed.trim()}>
          Show this namespace
        </button>
      </div>
    </form>
  );
}
