import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import Provider from 'oidc-provider';

/** Where a provider is to be served. The certificate is for its host and for 127.0.0.1. */
export interface Issuer {
  url: string;
  clientID: string;
  caFile: string;
  cert: string;
  key: string;
}

export interface Account {
  groups?: string[];
  unverified?: boolean;
  /** How long the account's ID tokens last, in seconds. */
  tokenLifetime?: number;
  disabled?: boolean;
}

// The provider's own pages load a font from the internet, so the tests bring theirs.
const html = (body: string) => `<!doctype html><title>Provider</title>${body}`;

/** Runs a real OpenID provider, which rotates refresh tokens and ends a grant whose token is used twice. NAME is NAME@example.com. */
export async function startProvider(issuer: Issuer, clientSecret: string, dashboards: string[], address = '127.0.0.1') {
  const accounts: Record<string, Account> = {};
  const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
  const provider = new Provider(issuer.url, {
    clients: [
      {
        client_id: issuer.clientID,
        client_secret: clientSecret,
        grant_types: ['authorization_code', 'refresh_token'],
        redirect_uris: dashboards.map((url) => `${url}/auth/callback`),
        post_logout_redirect_uris: dashboards.map((url) => `${url}/auth/signed-out`),
      },
    ],
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    cookies: { keys: [randomUUID()] },
    claims: { email: ['email', 'email_verified'], profile: ['name'], groups: ['groups'] },
    conformIdTokenClaims: false,
    pkce: { required: () => true },
    rotateRefreshToken: true,
    issueRefreshToken: () => true,
    ttl: {
      IdToken: (context) => accounts[context.oidc.account!.accountId]?.tokenLifetime ?? 3600,
      ...Object.fromEntries(['AccessToken', 'RefreshToken', 'Interaction', 'Session', 'Grant'].map((what) => [what, 3600])),
    },
    findAccount: (_context, sub) => {
      const { groups, unverified, disabled } = accounts[sub] ?? {};
      const claims = { sub, email: `${sub}@example.com`, email_verified: !unverified, groups };
      return disabled ? undefined : { accountId: sub, claims: () => claims };
    },
    features: {
      devInteractions: { enabled: false },
      revocation: { enabled: true },
      rpInitiatedLogout: {
        logoutSource: (context, form) =>
          void (context.body = html(`${form}<button form="op.logoutForm" name="logout" value="yes">Leave the provider</button>`)),
      },
    },
    renderError: (context, { error }) => void (context.body = html(error)),
  });

  /** Every token that has been issued, and what became of each request for some. */
  const tokens: string[] = [];
  const grants: string[] = [];
  provider.use(async (context, next) => {
    await next();
    if (context.path !== '/token') return;
    const { id_token, access_token, refresh_token, error } = context.body as Record<string, string | undefined>;
    tokens.push(...[id_token, access_token, refresh_token].filter((token) => token !== undefined));
    grants.push(`${context.oidc.params?.grant_type} ${error ?? context.oidc.account?.accountId}`);
  });

  async function askWho(request: IncomingMessage, response: ServerResponse) {
    const { params } = await provider.interactionDetails(request, response);
    if (request.method === 'GET') {
      response.setHeader('Content-Type', 'text/html');
      return void response.end(html('<form method="post"><label>Account <input name="account"></label></form>'));
    }
    const accountId = new URLSearchParams(await text(request)).get('account')!;
    const grant = new provider.Grant({ accountId, clientId: issuer.clientID });
    grant.addOIDCScope(params.scope as string);
    await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  }

  const serve = provider.callback();
  const server = createServer(issuer, (request, response) =>
    request.url?.startsWith('/interaction/') ? void askWho(request, response) : void serve(request, response),
  );
  const start = async () =>
    void (server.listening || (await once(server.listen(+new URL(issuer.url).port, address), 'listening')));
  const stop = () => {
    server.close();
    server.closeAllConnections();
  };
  await start();
  return { accounts, tokens, grants, start, stop };
}
