import type { ReactNode } from 'react';
import { useAddress } from '../app/address';

export const pageSize = 100;

/** The page that the URL names, counted from 0. */
export const usePage = () => Math.max(0, Math.floor(Number(useAddress()[0].page)) || 0);

/** A remark on a table, and buttons for its other pages if it has any. */
export function Pager({ page, total, children }: { page: number; total: number; children: ReactNode }) {
  const [, change] = useAddress();
  return (
    <div className="pager">
      <span className="muted">{children}</span>
      {(page > 0 || total > pageSize) && (
        <div className="actions">
          <span className="muted">
            Page {page + 1} of {Math.ceil(total / pageSize)}
          </span>
          <button disabled={page === 0} onClick={() => change({ page: String(page - 1) })}>
            Previous
          </button>
          <button disabled={(page + 1) * pageSize >= total} onClick={() => change({ page: String(page + 1) })}>
            Next
          </button>
        </div>
      )}
    </div>
  );
}
