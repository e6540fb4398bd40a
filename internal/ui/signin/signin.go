// Package signin signs people in to a team's dashboard by OpenID Connect, and keeps their sessions. It talks to the
// provider, and to one namespace of Secrets on the host. Tokens never leave it for a browser.
package signin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/server/impersonation"
)

// Options say where people sign in, and who they then are.
type Options struct {
	IssuerURL, ClientID, ClientSecret string
	// Transport reaches the provider.
	Transport http.RoundTripper
	// Scopes are asked for beside openid. Nil means email and profile, with groups and offline_access where the provider has them.
	Scopes []string
	// AuthParameters are added to the request that starts a sign-in.
	AuthParameters map[string]string
	// EndSession has a sign-out end the person's session at the provider too, if it offers that.
	EndSession bool

	UsernameClaim, GroupsClaim string
	RequiredClaims             map[string]string
	// Impersonate makes the claims a person's identity, under these prefixes. Otherwise their ID token is.
	Impersonate                  bool
	UsernamePrefix, GroupsPrefix string

	// Lifetime is the longest that a session lasts, however often it is renewed.
	Lifetime time.Duration
}

// ErrSignedOut says that a browser has no session, or none any more. Any other error leaves its session as it is.
var ErrSignedOut = errors.New("you are not signed in")

// RefusedError is a sign-in that would fail again as it is, unlike one that met an outage.
type RefusedError struct{ error }

func refused(format string, args ...any) error {
	return RefusedError{fmt.Errorf(format, args...)}
}

// Identity is someone who has signed in.
type Identity struct {
	// ID stands for the provider's account. It is no secret, and is the same in all of a person's sessions.
	ID string
	// Name is for people to read.
	Name string
	// Either Person is whom to impersonate, or IDToken is what the host knows them by.
	Person  *impersonation.Person `json:",omitempty"`
	IDToken string                `json:",omitempty"`
}

// Sessions are those of all replicas of a dashboard.
type Sessions struct {
	options  Options
	provider *provider
	store    *store
	keys     keys
	streams  streams
	renewals sync.WaitGroup
}

// New returns the sessions that are kept in some Secrets. It asks nothing of the provider, which may be down.
func New(options Options, callbackURL string, secrets corev1client.SecretInterface) *Sessions {
	keys := keys{secret: options.ClientSecret, purpose: fmt.Sprintf("%q", []any{
		// A session that was made under other rules must not outlive them.
		options.IssuerURL, options.ClientID, options.UsernameClaim, options.GroupsClaim, options.RequiredClaims,
		fmt.Sprint(options.Impersonate), options.UsernamePrefix, options.GroupsPrefix,
	})}
	return &Sessions{
		options: options, provider: newProvider(options, callbackURL), store: &store{secrets: secrets, keys: keys}, keys: keys,
		streams: streams{bySession: map[string]*watched{}},
	}
}

// Check fails if the host would refuse to keep a session or the issuer is misspelt, so that a rollout stops before it
// replaces pods that work. It only logs what may pass.
func (s *Sessions) Check(ctx context.Context) error {
	if err := s.store.check(ctx); err != nil {
		return err
	}
	if _, err := s.provider.discover(ctx); errors.Is(err, errWrongIssuer) {
		return err
	} else if err != nil {
		klog.FromContext(ctx).Error(err, "Nobody can sign in yet")
	}
	return nil
}

// Run removes the sessions that have expired, until the context ends. It then waits for the renewals that have begun,
// since the provider may have replaced their refresh tokens already.
func (s *Sessions) Run(ctx context.Context) {
	defer s.renewals.Wait()
	for ticks := time.Tick(sweepInterval); ; {
		if err := s.store.sweep(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot remove expired sessions")
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// Forget ends a session on every replica, and tells the provider nothing.
func (s *Sessions) Forget(ctx context.Context, cookie string) error {
	if !s.keys.isSigned(cookie) {
		return nil
	}
	return s.store.remove(ctx, secretName(cookie))
}

// SignOut is Forget, and revokes the refresh token. It returns where the browser can end the provider's own
// session and come back to returnURL, or "" if there is no such place.
func (s *Sessions) SignOut(ctx context.Context, cookie, returnURL string) (string, error) {
	r, _ := s.store.get(ctx, cookie) // a session can be ended without being read
	if err := s.Forget(ctx, cookie); err != nil {
		return "", err
	}
	// The session is over, so a provider that is down no longer fails the sign-out.
	logger := klog.FromContext(ctx)
	found, err := s.provider.discover(ctx)
	if err != nil {
		logger.Error(err, "Cannot sign out at the provider")
		return "", nil
	}
	if r != nil {
		logger.Info("Signed out", "person", r.Name)
		if err := s.provider.revoke(ctx, found, r.RefreshToken); err != nil {
			logger.Error(err, "Cannot revoke a refresh token", "person", r.Name)
		}
	}
	return s.provider.endSessionURL(found, returnURL), nil
}
