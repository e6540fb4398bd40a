import { useMutation } from '@tanstack/react-query';
import { CircleUser, LogOut } from 'lucide-react';
import { useState, type ReactNode } from 'react';
import { person } from '../api/session';
import { plural } from '../lib/format';
import { useDrafted } from '../object/edit/drafts';
import { Dialog } from '../parts/Dialog';
import { Notice } from '../parts/Notice';
import { ownNamespace } from './namespace';
import { NamespaceForm } from './NamespaceForm';
import { signOut } from './state';

/** Says who is signed in. It is empty on loopback. */
export function Account() {
  return (
    person && (
      <div className="account">
        <AccountButton>
          <CircleUser /> <span className="clip">{person.name}</span>
        </AccountButton>
      </div>
    )
  );
}

/** Says, above every view, that it covers one namespace only. */
export function NamespaceBanner() {
  return (
    ownNamespace() && (
      <Notice tone="idle" title={`Only the namespace ${ownNamespace()} is shown,`} action={<AccountButton>Change</AccountButton>}>
        <>unless a view names another.</>
      </Notice>
    )
  );
}

function AccountButton({ children }: { children: ReactNode }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button className="quiet" aria-haspopup="dialog" onClick={() => setOpen(true)}>
        {children}
      </button>
      {open && (
        <Dialog title={`Signed in as ${person?.name}`} onClose={() => setOpen(false)}>
          <div className="account-details">
            {person?.user && (
              <dl>
                <dt>User</dt>
                <dd>{person.user}</dd>
                <dt>Groups</dt>
                <dd tabIndex={0}>{person.groups?.join(', ') || 'none'}</dd>
              </dl>
            )}
            <NamespaceForm />
            <SignOut />
          </div>
        </Dialog>
      )}
    </>
  );
}

export function SignOut() {
  const { mutate, error, isPending } = useMutation({ mutationFn: signOut });
  const drafts = useDrafted().length;
  return (
    <>
      {error && (
        <Notice tone="bad" title="You are still signed in.">
          {error.message}
        </Notice>
      )}
      <button disabled={isPending} onClick={() => mutate()}>
        <LogOut /> Sign out{drafts > 0 && `, and discard ${plural(drafts, 'unsaved edit')}`}
      </button>
    </>
  );
}
