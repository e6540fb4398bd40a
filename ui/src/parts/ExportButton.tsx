import { runQuery } from '../api/query';
import type { QuerySpec } from '../api/types';
import { byteOrderMark, csvLine } from '../lib/csv';
import { columnsFor, created, type Column } from './columns';
import { DownloadButton } from './DownloadButton';

/** Every row or group, from one snapshot. */
async function csvOf(spec: QuerySpec): Promise<string[]> {
  const lines = [byteOrderMark];
  let columns: Column[] | undefined;
  for (let next: string | undefined = ''; next !== undefined;) {
    const page = await runQuery({ ...spec, limit: 10_000, continue: next });
    if (!columns) {
      columns = [
        ...columnsFor(page.kinds, true).filter((column) => column !== created),
        { ...created, title: 'Created' },
        ...(spec.columns ?? []).map(({ name }): Column => ({ title: name, key: name, value: (row) => row.columns?.[name] })),
      ];
      lines.push(csvLine(spec.groupBy ? [...spec.groupBy, 'count'] : columns.map(({ title }) => title)));
    }
    for (const { key, count } of page.groups ?? []) lines.push(csvLine([...spec.groupBy!.map((name) => key[name]), count]));
    for (const row of page.rows ?? []) lines.push(csvLine(columns.map(({ value }) => value(row))));
    next = page.continue;
  }
  return lines;
}

export function ExportButton({ name, spec, disabled }: { name: string; spec: QuerySpec; disabled: boolean }) {
  const label = spec.groupBy ? 'Export counts' : 'Export CSV';
  return <DownloadButton label={label} name={`${name}.csv`} type="text/csv" parts={() => csvOf(spec)} disabled={disabled} />;
}
