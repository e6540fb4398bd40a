import { useMutation } from '@tanstack/react-query';
import { Download } from 'lucide-react';
import { runQuery } from '../api/query';
import type { QuerySpec } from '../api/types';
import { csvLine } from '../lib/csv';
import { download } from '../lib/download';
import { columnsFor, type Column } from './columns';

/** Every row or group, from one snapshot. */
async function csvOf(spec: QuerySpec): Promise<string[]> {
  const lines = ['\uFEFF']; // without which Excel does not read UTF-8
  let columns: Column[] | undefined;
  for (let next: string | undefined = ''; next !== undefined;) {
    const page = await runQuery({ ...spec, limit: 10_000, continue: next });
    if (!columns) {
      columns = columnsFor(page.kinds, true);
      lines.push(
        csvLine(
          spec.groupBy ? [...spec.groupBy, 'count'] : columns.map(({ key, title }) => (key === 'created' ? 'Created' : title)),
        ),
      );
    }
    for (const { key, count } of page.groups ?? []) lines.push(csvLine([...spec.groupBy!.map((name) => key[name]), count]));
    for (const row of page.rows ?? []) lines.push(csvLine(columns.map(({ value }) => value(row))));
    next = page.continue;
  }
  return lines;
}

export function ExportButton({ name, spec, disabled }: { name: string; spec: QuerySpec; disabled: boolean }) {
  const { mutate, isPending, error } = useMutation({
    mutationFn: async () => download(`${name}.csv`, 'text/csv', await csvOf(spec)),
  });
  return (
    <>
      {error && (
        <span className="problem" role="alert">
          {error.message}
        </span>
      )}
      <button disabled={disabled || isPending} onClick={() => mutate()}>
        <Download /> {isPending ? 'Exporting…' : 'Export CSV'}
      </button>
    </>
  );
}
