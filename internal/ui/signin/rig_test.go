package signin

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

const (
	issuerURL     = "https://id.test"
	tokenLifetime = time.Hour
)

// rig is a provider and a host in memory, for what takes hours or needs a provider that misbehaves. The browser tests
// have a real provider and a real host.
type rig struct {
	t       *testing.T
	options Options
	host    *fake.Clientset
	key     *ecdsa.PrivateKey

	mu sync.Mutex
	// claims replace those of the next ID tokens.
	claims                                   map[string]any
	noRefreshToken, noNewIDToken, isHostDown bool
	// failure, if set, is the error code that a request for tokens gets.
	failure      string
	refreshToken string
	renewals     int
}

// withRig runs a test in fake time.
func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		r := &rig{t: t, host: fake.NewSimpleClientset(), key: key, claims: map[string]any{}}
		r.options = Options{
			IssuerURL: issuerURL, ClientID: "dashboard", ClientSecret: "secret", Transport: r, EndSession: true, Lifetime: 12 * time.Hour,
			Impersonate: true, UsernameClaim: "email", GroupsClaim: "groups", UsernamePrefix: "oidc:", GroupsPrefix: "team:",
		}
		r.host.PrependReactor("*", "secrets", r.react)
		test(t, r)
		time.Sleep(time.Minute) // for the last renewal
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) change(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// react adds the optimistic locking that the fake host lacks.
func (r *rig) react(action clienttesting.Action) (bool, runtime.Object, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isHostDown {
		return true, nil, apierrors.NewServiceUnavailable("down")
	}
	if action.GetVerb() != "update" {
		return false, nil, nil
	}
	secret := action.(clienttesting.UpdateAction).GetObject().(*corev1.Secret)
	stored, err := r.host.Tracker().Get(action.GetResource(), "sessions", secret.Name)
	if err == nil && stored.(*corev1.Secret).ResourceVersion != secret.ResourceVersion {
		return true, nil, apierrors.NewConflict(corev1.Resource("secrets"), secret.Name, errors.New("changed"))
	}
	secret.ResourceVersion += "1"
	return false, nil, nil
}

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	time.Sleep(100 * time.Millisecond)
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	switch req.URL.Path {
	case "/keys":
		(&oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: r.key.Public(), KeyID: "key", Algorithm: oidc.ES256}}}).ServeHTTP(w, req)
	case "/token":
		r.change(func() { r.issue(w, req) })
	default:
		_ = json.NewEncoder(w).Encode(map[string]any{
			"issuer": issuerURL, "authorization_endpoint": issuerURL + "/auth", "token_endpoint": issuerURL + "/token", "jwks_uri": issuerURL + "/keys",
			"id_token_signing_alg_values_supported": []string{oidc.ES256},
		})
	}
	return w.Result(), nil
}

// issue takes a code for the nonce. Each refresh token works once.
func (r *rig) issue(w http.ResponseWriter, req *http.Request) {
	failure, isRenewal := r.failure, req.FormValue("grant_type") == "refresh_token"
	if isRenewal {
		r.renewals++
		if req.FormValue("refresh_token") != r.refreshToken {
			failure = "invalid_grant"
		}
	}
	if failure != "" {
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": failure})
		return
	}
	claims := map[string]any{
		"iss": issuerURL, "aud": "dashboard", "sub": "1", "email": "alice@example.com", "nonce": req.FormValue("code"), "exp": time.Now().Add(tokenLifetime).Unix(),
	}
	maps.Copy(claims, r.claims)
	payload, _ := json.Marshal(claims)
	tokens := map[string]any{"access_token": "unused", "token_type": "Bearer"}
	if !isRenewal || !r.noNewIDToken {
		tokens["id_token"] = oidctest.SignIDToken(r.key, "key", oidc.ES256, string(payload))
	}
	if !r.noRefreshToken {
		r.refreshToken = "refresh-" + strconv.Itoa(r.renewals)
		tokens["refresh_token"] = r.refreshToken
	}
	_ = json.NewEncoder(w).Encode(tokens)
}

func (r *rig) replica() *Sessions {
	return New(r.options, "https://fleet.test/auth/callback", r.host.CoreV1().Secrets("sessions"))
}

// trySignIn begins on one replica, and finishes on another after a while.
func (r *rig) trySignIn(after time.Duration) (string, error) {
	attempt, err := r.replica().Begin(r.t.Context(), "/")
	must(r.t, err)
	page, err := url.Parse(attempt.URL)
	must(r.t, err)
	time.Sleep(after)
	cookie, _, err := r.replica().Finish(r.t.Context(), url.Values{"state": {attempt.State}, "code": {page.Query().Get("nonce")}}, attempt.Sealed)
	return cookie, err
}

func (r *rig) signIn() string {
	r.t.Helper()
	cookie, err := r.trySignIn(0)
	must(r.t, err)
	return cookie
}

// want checks what a new replica makes of a cookie: "in", "out" or "outage".
func (r *rig) want(cookie, want string) {
	r.t.Helper()
	got := "outage"
	_, err := r.replica().Identify(r.t.Context(), cookie)
	if err == nil {
		got = "in"
	} else if errors.Is(err, ErrSignedOut) {
		got = "out"
	}
	if got != want {
		r.t.Errorf("at %s the session is %q and not %q: %v", time.Now().Format(time.TimeOnly), got, want, err)
	}
}

func (r *rig) stored() []corev1.Secret {
	list, err := r.host.CoreV1().Secrets("sessions").List(r.t.Context(), metav1.ListOptions{})
	must(r.t, err)
	return list.Items
}

// openStream returns a channel that gets the time at which a request without an end of its own is ended.
func (r *rig) openStream(s *Sessions, cookie string) <-chan time.Time {
	ended := make(chan time.Time, 1)
	go func() {
		if err := s.During(r.t.Context(), cookie, func(ctx context.Context, _ Identity) { <-ctx.Done() }); err != nil {
			r.t.Error(err)
		}
		ended <- time.Now()
	}()
	synctest.Wait()
	return ended
}
