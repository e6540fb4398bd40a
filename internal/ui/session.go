package ui

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"io"
	"net"
	"net/http"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	keyHeader = "X-Fleetlens-Key"
	// keyParameter stands in for the header on a WebSocket, where a page cannot set one.
	keyParameter = "fleetlens-key"
	// reasonSignedOut tells the page that it needs a new link, where a plain 401 means that the user's credentials failed.
	reasonSignedOut metav1.StatusReason = "SignedOut"
)

// session turns a one-time link into two secrets, and a request needs both. Scripts cannot read the cookie, but
// browsers send it to every port of 127.0.0.1, such as a pod's that is forwarded there. The key stays in the
// storage of this origin alone.
type session struct {
	address, cookieName string
	cookie, key         string
	announce            func(link string, first bool)

	mu    sync.Mutex
	token string
}

func newSession(address string, announce func(string, bool)) *session {
	_, port, _ := net.SplitHostPort(address)
	s := &session{address: address, cookieName: "fleetlens-" + port, cookie: rand.Text(), key: rand.Text(), announce: announce}
	s.newLink(true)
	return s
}

// newLink puts the token in the fragment, so that whatever only fetches a link, to preview it, does not use it up.
func (s *session) newLink(first bool) {
	s.token = rand.Text()
	s.announce("http://"+s.address+"/#link="+s.token, first)
}

// signIn takes a link's token as the body, and answers with the key.
func (s *session) signIn(w http.ResponseWriter, r *http.Request) {
	token, _ := io.ReadAll(io.LimitReader(r.Body, 128)) // a token that was cut off is a wrong one
	s.mu.Lock()
	defer s.mu.Unlock()
	if !equal(string(token), s.token) {
		refuse(w, http.StatusUnauthorized, reasonSignedOut, "this link has been used: open the latest one that fleetlens printed")
		return
	}
	s.newLink(false)
	http.SetCookie(w, &http.Cookie{Name: s.cookieName, Value: s.cookie, Path: "/apis/", HttpOnly: true, SameSite: http.SameSiteStrictMode})
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(w, s.key)
}

func (s *session) require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cookie, err := r.Cookie(s.cookieName)
		if err != nil || !equal(cookie.Value, s.cookie) || !equal(keyOf(r), s.key) {
			refuse(w, http.StatusUnauthorized, reasonSignedOut, "this browser is not signed in: open the latest link that fleetlens printed")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func keyOf(r *http.Request) string {
	return cmp.Or(r.Header.Get(keyHeader), r.URL.Query().Get(keyParameter))
}

func equal(a, b string) bool {
	return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1
}
