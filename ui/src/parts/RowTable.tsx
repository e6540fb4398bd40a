import type { Row } from '../api/types';
import { show, type Column } from './columns';

/** A table for a few rows. PagedTable is for any number. */
export function RowTable({ label, columns, rows }: { label: string; columns: Column[]; rows: Row[] }) {
  return (
    <div className="card scroll" tabIndex={0} role="region" aria-label={label}>
      <table>
        <thead>
          <tr>
            {columns.map(({ key, title }) => (
              <th key={key}>{title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={row.cluster + row.uid}>
              {columns.map((column) => (
                <td key={column.key} className={column.title === 'Message' ? 'prose' : undefined}>
                  {show(column, row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
