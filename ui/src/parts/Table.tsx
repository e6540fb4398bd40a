import type { ReactNode } from 'react';

interface Props {
  label: string;
  titles: string[];
  /** In a narrow window each row becomes a block, so that nothing is off the screen. */
  stacks?: boolean;
  /** The rows. */
  children: ReactNode;
}

/** A table in a card, which the keyboard can scroll. */
export function Table({ label, titles, stacks, children }: Props) {
  return (
    <div className="card scroll" tabIndex={0} role="region" aria-label={label}>
      <table className={stacks ? 'stacks' : undefined}>
        <thead>
          <tr>
            {titles.map((title) => (
              <th key={title}>{title}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}
