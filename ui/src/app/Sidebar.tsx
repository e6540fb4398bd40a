import { ChartNoAxesGantt, Contrast, GitCompareArrows, LayoutGrid, Menu, Package, Pencil, Search } from 'lucide-react';
import { useState } from 'react';
import { Link, useLocation } from 'wouter';
import { askedMoment } from '../api/moment';
import { objectPath, qualifiedName } from '../api/object';
import { Jump } from '../jump/Jump';
import { editUrl, useDrafted } from '../object/edit/drafts';
import { Status } from '../parts/Status';
import { TimePicker } from '../past/TimePicker';
import { Account } from '../session/Account';
import { ScopePicker } from '../session/ScopePicker';
import { KindList } from './KindList';
import { toggleTheme } from './theme';

const views = [
  { href: '/', label: 'Fleet', Icon: LayoutGrid, keys: 'g f' },
  { href: '/changes', label: 'Changes', Icon: ChartNoAxesGantt, keys: 'g c' },
  { href: '/search', label: 'Search', Icon: Search, keys: 'g s' },
  { href: '/drift', label: 'Drift', Icon: GitCompareArrows, keys: 'g d' },
  { href: '/inventory', label: 'Inventory', Icon: Package, keys: 'g i' },
];

export function Sidebar({ outage }: { outage?: string }) {
  const [path] = useLocation();
  const [open, setOpen] = useState(false); // matters only in a narrow window
  return (
    <header className="sidebar" data-open={open}>
      <div className="brand">
        <img src="/assets/icon.svg" alt="" width={20} height={20} />
        <strong>Fleetlens</strong>
        <ScopePicker />
        <button className="quiet menu" aria-label="Menu" aria-expanded={open} onClick={() => setOpen(!open)}>
          <Menu />
        </button>
      </div>
      <Jump onJump={() => setOpen(false)} />
      <nav aria-label="Views" onClick={(event) => (event.target as Element).closest('a') && setOpen(false)}>
        {views.map(({ href, label, Icon, keys }) => (
          <Link key={href} href={href} aria-current={`/${path.split('/')[1]}` === href ? 'page' : undefined}>
            <Icon /> {label} <kbd aria-hidden>{keys}</kbd>
          </Link>
        ))}
        <Drafts />
        <KindList />
      </nav>
      <Account />
      <div className="foot">
        <Status tone={outage ? 'bad' : askedMoment ? 'idle' : 'good'}>{outage ?? (askedMoment ? 'In the past' : 'Live')}</Status>
        <TimePicker quiet />
        <button
          className="quiet"
          aria-label="Switch between light and dark"
          title="Switch between light and dark"
          onClick={toggleTheme}
        >
          <Contrast />
        </button>
      </div>
    </header>
  );
}

/** The way back to each unsaved edit, whose object may be in no list any more. */
function Drafts() {
  return useDrafted().map((of) => (
    <Link key={objectPath(of)} href={editUrl(of)} title={`Your unsaved edit of ${of.kind.kind} ${qualifiedName(of)}`}>
      <Pencil /> <span className="clip">{qualifiedName(of)}</span> <span className="muted">unsaved</span>
    </Link>
  ));
}
