package signin

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"
)

// providerTimeout bounds each request to the provider.
const providerTimeout = 10 * time.Second

var errWrongIssuer = errors.New("wrong issuer")

// provider is the OpenID provider, as one of its clients sees it.
type provider struct {
	options     Options
	callbackURL string
	client      *http.Client
	discovering singleflight.Group
	latest      atomic.Pointer[discovered]
}

// discovered is what a provider says of itself.
type discovered struct {
	oauth    oauth2.Config
	verifier *oidc.IDTokenVerifier

	Scopes             []string `json:"scopes_supported"`
	AuthMethods        []string `json:"token_endpoint_auth_methods_supported"`
	EndSessionEndpoint string   `json:"end_session_endpoint"`
	RevocationEndpoint string   `json:"revocation_endpoint"`
}

func newProvider(options Options, callbackURL string) *provider {
	return &provider{options: options, callbackURL: callbackURL, client: &http.Client{Transport: options.Transport, Timeout: providerTimeout}}
}

func (p *provider) withClient(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, p.client)
}

// discover asks the provider anew, so that no browser is sent to one that is down. Callers share one request at a time.
func (p *provider) discover(ctx context.Context) (*discovered, error) {
	result, err, _ := p.discovering.Do("", func() (any, error) {
		remote, err := oidc.NewProvider(p.withClient(context.WithoutCancel(ctx)), p.options.IssuerURL)
		if err != nil {
			return nil, err
		}
		found := &discovered{verifier: remote.Verifier(&oidc.Config{ClientID: p.options.ClientID})}
		if err := remote.Claims(found); err != nil {
			return nil, err
		}
		found.oauth = oauth2.Config{
			ClientID: p.options.ClientID, ClientSecret: p.options.ClientSecret, RedirectURL: p.callbackURL,
			Endpoint: remote.Endpoint(), Scopes: found.scopesToAsk(p.options.Scopes),
		}
		// Left to find the style out, oauth2 would send a code or a refresh token twice after any failure.
		found.oauth.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
		if len(found.AuthMethods) > 0 && !slices.Contains(found.AuthMethods, "client_secret_basic") {
			found.oauth.Endpoint.AuthStyle = oauth2.AuthStyleInParams
		}
		p.latest.Store(found)
		return found, nil
	})
	if mismatch, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok {
		return nil, fmt.Errorf("%w: the sign-in provider calls itself %.200q, and --oidc-issuer-url must be exactly that", errWrongIssuer, mismatch.Discovered)
	} else if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return nil, errors.New("the sign-in provider's certificate is from an unknown authority: name that in --oidc-ca-file, or with the chart's dashboard.oidc.privateCA")
	} else if err != nil {
		return nil, unavailable(err)
	}
	return result.(*discovered), nil
}

// known is discover, but takes the last answer if there is one.
func (p *provider) known(ctx context.Context) (*discovered, error) {
	if found := p.latest.Load(); found != nil {
		return found, nil
	}
	return p.discover(ctx)
}

// scopesToAsk leaves out the optional scopes that a provider does not list, since some fail a request that has one.
func (d *discovered) scopesToAsk(configured []string) []string {
	scopes := []string{oidc.ScopeOpenID}
	if configured == nil {
		configured = []string{"email", "profile"}
		for _, optional := range []string{"groups", oidc.ScopeOfflineAccess} {
			if slices.Contains(d.Scopes, optional) {
				configured = append(configured, optional)
			}
		}
	}
	for _, scope := range configured {
		if !slices.Contains(scopes, scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

func unavailable(err error) error {
	return fmt.Errorf("the sign-in provider does not answer: %.300s", err.Error())
}

// explain tells a refusal of a code or a refresh token from an outage. A wrong client secret counts as an outage, since
// it is not the person's fault and passes when it is put right.
func explain(err error) error {
	reply, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return unavailable(err)
	}
	// The reply's body is left out, since it may quote the request.
	switch code := reply.Response.StatusCode; {
	case reply.ErrorCode == "invalid_client":
		return errors.New("the sign-in provider does not accept the dashboard's client ID and secret")
	case reply.ErrorCode == "" || reply.ErrorCode == "temporarily_unavailable" || reply.ErrorCode == "server_error" ||
		code >= http.StatusInternalServerError || code == http.StatusTooManyRequests:
		return unavailable(errors.New(reply.Response.Status))
	}
	return refused("the sign-in provider answered %.50q", reply.ErrorCode)
}

// revoke has the provider forget a refresh token, if it offers that.
func (p *provider) revoke(ctx context.Context, found *discovered, refreshToken string) error {
	if found.RevocationEndpoint == "" || refreshToken == "" {
		return nil
	}
	form := url.Values{"token": {refreshToken}, "token_type_hint": {"refresh_token"}}
	inHeader := found.oauth.Endpoint.AuthStyle == oauth2.AuthStyleInHeader
	if !inHeader {
		form.Set("client_id", p.options.ClientID)
		form.Set("client_secret", p.options.ClientSecret)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, found.RevocationEndpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if inHeader {
		req.SetBasicAuth(url.QueryEscape(p.options.ClientID), url.QueryEscape(p.options.ClientSecret))
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}

// endSessionURL has no id_token_hint. That would leave a token which the host may accept in the browser's history.
func (p *provider) endSessionURL(found *discovered, returnURL string) string {
	u, err := url.Parse(found.EndSessionEndpoint)
	if !p.options.EndSession || err != nil || u.Scheme != "https" && u.Scheme != "http" {
		return ""
	}
	query := u.Query()
	query.Set("client_id", p.options.ClientID)
	query.Set("post_logout_redirect_uri", returnURL)
	u.RawQuery = query.Encode()
	return u.String()
}
