package ui

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/ui/signin"
)

const (
	signInPath    = "/auth/sign-in"
	callbackPath  = "/auth/callback"
	signedInPath  = "/auth/signed-in"
	signedOutPath = "/auth/signed-out"

	sessionCookie = "fleetlens-session"
	// attemptCookie is followed by the attempt's state, so that several tabs can sign in at once.
	attemptCookie = "fleetlens-attempt-"
	// maxAttemptBytes bounds the cookies of earlier attempts. With the new one's they stay below the 8 KiB that proxies allow a header.
	maxAttemptBytes = 3000
	// maxReturnBytes keeps an attempt within one cookie.
	maxReturnBytes = 2000
)

// cookieName has browsers take a cookie from this host alone, and not from another of its domain. They cannot on loopback's http.
func (t *team) cookieName(name string) string {
	if t.URL.Scheme == "https" {
		return "__Host-" + name
	}
	return name
}

func (t *team) cookie(r *http.Request, name string) string {
	cookie, err := r.Cookie(t.cookieName(name))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie removes the cookie if the value is empty. It is Lax because the provider's callback comes from another site.
func (t *team) setCookie(w http.ResponseWriter, name, value string, lifetime time.Duration) {
	cookie := &http.Cookie{
		Name: t.cookieName(name), Value: value, MaxAge: int(lifetime.Seconds()),
		Path: "/", Secure: t.URL.Scheme == "https", HttpOnly: true, SameSite: http.SameSiteLaxMode,
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(w, cookie)
}

// ownPath returns the path to go to after a sign-in: the one that was asked for, or else the first page. It starts with
// a slash, so that nothing in it can name another site once it follows the dashboard's own origin.
func ownPath(asked string) string {
	u, err := url.ParseRequestURI(asked)
	if err != nil || asked[0] != '/' || len(asked) > maxReturnBytes || strings.HasPrefix(u.Path, "/auth/") && u.Path != signedInPath {
		return "/"
	}
	return asked
}

// signIn sends a browser to the provider.
func (t *team) signIn(w http.ResponseWriter, r *http.Request) {
	returnPath := ownPath(r.URL.Query().Get("return"))
	attempt, err := t.sessions.Begin(r.Context(), returnPath)
	if err != nil {
		showFailure(w, r, err, returnPath)
		return
	}
	// Browsers send the oldest cookie first, and those are the attempts to give up.
	cookies, room := r.Cookies(), maxAttemptBytes
	for i := len(cookies) - 1; i >= 0; i-- {
		if state, isAttempt := strings.CutPrefix(cookies[i].Name, t.cookieName(attemptCookie)); isAttempt {
			if room -= len(cookies[i].String()); room < 0 {
				t.setCookie(w, attemptCookie+state, "", 0)
			}
		}
	}
	t.setCookie(w, attemptCookie+attempt.State, attempt.Sealed, signin.AttemptLifetime)
	http.Redirect(w, r, attempt.URL, http.StatusSeeOther)
}

// callback is where the provider sends a browser back to.
func (t *team) callback(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	attempt := attemptCookie + query.Get("state")
	sealed := t.cookie(r, attempt)
	if sealed != "" {
		t.setCookie(w, attempt, "", 0)
	}
	cookie, returnPath, err := t.sessions.Finish(r.Context(), query, sealed)
	if err != nil {
		showFailure(w, r, err, ownPath(returnPath))
		return
	}
	// The browser is about to lose its earlier cookie, and so could never sign that one out.
	if err := t.sessions.Forget(r.Context(), t.cookie(r, sessionCookie)); err != nil {
		klog.FromContext(r.Context()).Error(err, "Cannot end a session that has been replaced")
	}
	t.setCookie(w, sessionCookie, cookie, t.SignIn.Lifetime)
	http.Redirect(w, r, t.URL.String()+returnPath, http.StatusSeeOther)
}

// describeSession tells the page who is signed in.
func (t *team) describeSession(w http.ResponseWriter, r *http.Request) {
	id, err := t.sessions.Identify(r.Context(), t.cookie(r, sessionCookie))
	if err != nil {
		refuseSession(w, err)
		return
	}
	description := map[string]any{"id": id.ID, "name": id.Name}
	if id.Person != nil {
		description["user"], description["groups"] = id.Person.User, id.Person.Groups
	}
	answer(w, description)
}

// signOut ends the session, and tells the page where to go.
func (t *team) signOut(w http.ResponseWriter, r *http.Request) {
	next, err := t.sessions.SignOut(r.Context(), t.cookie(r, sessionCookie), t.URL.String()+signedOutPath)
	if err != nil {
		refuseSession(w, err)
		return
	}
	t.setCookie(w, sessionCookie, "", 0)
	answer(w, map[string]string{"next": cmp.Or(next, signedOutPath)})
}

// require serves a request as the person whose cookie it has. The page also says whom it shows, since someone else may
// have signed in since, in another tab, and must not be taken for the author of this page's requests.
func (t *team) require(serve func(w http.ResponseWriter, r *http.Request, person http.RoundTripper)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := t.sessions.During(r.Context(), t.cookie(r, sessionCookie), func(ctx context.Context, id signin.Identity) {
			if keyOf(r) != id.ID {
				refuse(w, http.StatusUnauthorized, reasonSignedOut, "someone else has signed in with this browser")
				return
			}
			serve(w, r.WithContext(ctx), personTransport{id: id, next: t.transport, target: t.target})
		})
		if err != nil {
			refuseSession(w, err)
		}
	})
}

func refuseSession(w http.ResponseWriter, err error) {
	if errors.Is(err, signin.ErrSignedOut) {
		refuse(w, http.StatusUnauthorized, reasonSignedOut, err.Error())
		return
	}
	refuse(w, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, err.Error())
}

func answer(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}
