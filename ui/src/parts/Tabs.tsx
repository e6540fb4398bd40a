import { Link } from 'wouter';

interface Props {
  label: string;
  /** Each tab's title, by its ID. */
  tabs: Record<string, string>;
  current: string;
  urlOf: (id: string) => string;
}

export function Tabs({ label, tabs, current, urlOf }: Props) {
  return (
    <nav className="tabs" aria-label={label}>
      {Object.entries(tabs).map(([id, title]) => (
        <Link key={id} href={urlOf(id)} aria-current={id === current ? 'page' : undefined}>
          {title}
        </Link>
      ))}
    </nav>
  );
}
