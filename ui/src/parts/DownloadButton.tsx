import { useMutation } from '@tanstack/react-query';
import { Download } from 'lucide-react';
import { download } from '../lib/download';

interface Props {
  label: string;
  name: string;
  type: string;
  parts: () => Promise<BlobPart[]>;
  disabled?: boolean;
}

/** Saves a file that has to be fetched first. */
export function DownloadButton({ label, name, type, parts, disabled }: Props) {
  const { mutate, isPending, error } = useMutation({ mutationFn: async () => download(name, type, await parts()) });
  return (
    <>
      {error && (
        <span className="problem" role="alert">
          {error.message}
        </span>
      )}
      <button disabled={disabled || isPending} onClick={() => mutate()}>
        <Download /> {isPending ? 'Fetching…' : label}
      </button>
    </>
  );
}
