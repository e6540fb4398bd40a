import type { ReactNode } from 'react';

export function Heading({ title, note, children }: { title: string; note?: ReactNode; children?: ReactNode }) {
  return (
    <div className="heading">
      <title>{`${title} · Fleetlens`}</title>
      <h1>{title}</h1>
      <span className="muted">{note}</span>
      <div className="actions">{children}</div>
    </div>
  );
}
