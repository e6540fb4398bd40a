import type { ReactNode } from 'react';
import { isShared, person, scope } from '../api/session';
import { plural, sentence } from '../lib/format';
import { useDrafted } from '../object/edit/drafts';
import { Names } from '../parts/Some';
import { Loading } from '../parts/States';
import { SignOut } from './Account';
import { signInUrl, urlIn } from './address';
import { NamespaceForm } from './NamespaceForm';
import { usable, useStep } from './state';

/** Shows a team's dashboard only to someone who is signed in and may use its scope, and otherwise the way on. */
export function Gate({ children }: { children: ReactNode }) {
  const step = useStep();
  if (!isShared) return children;
  switch (step.is) {
    case 'open':
      return children;
    case 'loading':
      return (
        <main className="alone">
          <title>Fleetlens</title>
          <Loading />
        </main>
      );
    case 'signedOut':
      return (
        <Screen title="You are not signed in">
          <a className="way-on" href={signInUrl()}>
            Sign in
          </a>
        </Screen>
      );
    case 'ended':
      return <Ended trouble={step.trouble} />;
    case 'failed':
      return (
        <Screen title="The dashboard is not available">
          <p role="alert">{sentence(step.trouble)}</p>
          <p>This page keeps trying.</p>
          <SignOut />
        </Screen>
      );
    case 'wrongScope':
      return <WrongScope />;
    case 'needsNamespace':
      return (
        <Screen title="Which namespace is yours?">
          <p>You may not list the pods of all namespaces. Name one, and this browser will show that one from now on.</p>
          <NamespaceForm />
          <SignOut />
        </Screen>
      );
  }
}

function Screen({ title, children }: { title: string; children: ReactNode }) {
  return (
    <main className="alone">
      <title>{`${title} · Fleetlens`}</title>
      <div className="empty gate">
        <img src="/assets/icon.svg" alt="" width={32} height={32} />
        <h1>{title}</h1>
        {children}
      </div>
    </main>
  );
}

/** Drafts are in this page's memory alone, so with any the sign-in takes place in another tab. */
function Ended({ trouble }: { trouble?: string }) {
  const drafts = useDrafted().length;
  return (
    <Screen title="Your session has ended">
      {drafts > 0 && (
        <p>
          This tab keeps {plural(drafts, 'unsaved edit')} for {person?.name}. Sign in, in a new tab, and this one carries on.
        </p>
      )}
      {trouble && <p role="alert">{sentence(trouble)}</p>}
      <a className="way-on" {...(drafts > 0 ? { href: signInUrl('/auth/signed-in'), target: '_blank' } : { href: signInUrl() })}>
        Sign in again
      </a>
    </Screen>
  );
}

function WrongScope() {
  const { scopes, refusal } = usable;
  return (
    <Screen title={scopes.length > 0 ? `The scope ${scope} is not among yours here` : 'You may not use this fleet yet'}>
      {scopes.length > 0 ? (
        <>
          <p>See the same view in one of yours:</p>
          <div className="chips">
            {scopes.map((name) => (
              <a key={name} className="way-on" href={urlIn(location.href, name)}>
                {name}
              </a>
            ))}
          </div>
        </>
      ) : (
        <>
          <p>
            Ask an administrator to run <code>fleetlens grant</code> for you, and show them this:
          </p>
          <p>{refusal}</p>
          {person?.user && (
            <p>
              {person.groups?.length ? (
                <>
                  Your groups: <Names of={person.groups} />
                </>
              ) : (
                'The sign-in gave you no groups.'
              )}
            </p>
          )}
          <p>Then load this page again.</p>
        </>
      )}
      <SignOut />
    </Screen>
  );
}
