import type { Row } from '../api/types';
import { show, type Column } from './columns';
import { Table } from './Table';

/** A table for a few rows. PagedTable is for any number. */
export function RowTable({ label, columns, rows }: { label: string; columns: Column[]; rows: Row[] }) {
  return (
    <Table label={label} titles={columns.map(({ title }) => title)}>
      {rows.map((row) => (
        <tr key={row.cluster + row.uid}>
          {columns.map((column) => (
            <td key={column.key} className={column.title === 'Message' ? 'prose' : undefined}>
              {show(column, row)}
            </td>
          ))}
        </tr>
      ))}
    </Table>
  );
}
