package ui

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/ui/signin"
)

// newTeamHandler returns a team's dashboard at https://fleet.test, with a host that fails the test if it is asked.
func newTeamHandler(t *testing.T) http.Handler {
	host := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the host got %s", r.URL) }))
	t.Cleanup(host.Close)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer(w, map[string]string{"issuer": "http://" + r.Host, "authorization_endpoint": "http://" + r.Host + "/auth"})
	}))
	t.Cleanup(provider.Close)
	team, err := newTeam(TeamOptions{
		Host: &rest.Config{Host: host.URL, Transport: host.Client().Transport}, URL: &url.URL{Scheme: "https", Host: "fleet.test"},
		SessionNamespace: "sessions", SignIn: signin.Options{IssuerURL: provider.URL, ClientID: "dashboard", ClientSecret: "secret"},
	})
	if err != nil {
		t.Fatal(err)
	}
	return team.handler()
}

func TestNothingOfTheFleetIsServedBeforeASignIn(t *testing.T) {
	handler := newTeamHandler(t)
	for _, test := range []struct {
		method, url, origin string
		want                int
	}{
		{http.MethodGet, "http://10.0.0.7:7410/healthz", "", 200},
		{http.MethodGet, "http://10.0.0.7:7410/", "", 403},
		{http.MethodGet, "http://fleet.test/browse/pods", "", 200},
		{http.MethodGet, "http://fleet.test/session", "", 401},
		{http.MethodGet, "http://fleet.test/session/scopes", "", 401},
		{http.MethodGet, "http://fleet.test" + members, "", 401},
		{http.MethodPost, "http://fleet.test" + revertPath, "https://fleet.test", 401},
		{http.MethodPost, "http://fleet.test/session", "https://fleet.test", 405},
		{http.MethodDelete, "http://fleet.test/session", "https://fleet.test", 200},
		{http.MethodDelete, "http://fleet.test/session", "http://fleet.test", 403},
		{http.MethodDelete, "http://fleet.test/session", "https://pods.fleet.test", 403},
		{http.MethodDelete, "http://fleet.test/session", "", 403},
		{http.MethodGet, "http://fleet.test/auth/callback?code=a&state=b", "", 403},
	} {
		req, reply := httptest.NewRequest(test.method, test.url, nil), httptest.NewRecorder()
		req.Header.Set("Origin", test.origin)
		req.Header.Set("Cookie", "__Host-fleetlens-session=made.up")
		if handler.ServeHTTP(reply, req); reply.Code != test.want {
			t.Errorf("%+v: got %d", test, reply.Code)
		}
	}
}

func TestASignInReturnsOnlyToTheDashboard(t *testing.T) {
	for _, asked := range []string{
		"", "https://other.test/", "//other.test", `/\other.test`, "@other.test", ".other.test", ":8443/", "/\n/other.test", "*", "/auth/sign-in",
	} {
		if u, err := url.Parse("https://fleet.test" + ownPath(asked)); err != nil || u.Host != "fleet.test" || u.Path == signInPath {
			t.Errorf("%q leads to %v: %v", asked, u, err)
		}
	}
	if view := "/search?q=a%2Fb&scope=view"; ownPath(view) != view {
		t.Errorf("%s became %s", view, ownPath(view))
	}
}

func TestAttemptsNeverOutgrowAProxysLimitOnCookies(t *testing.T) {
	handler := newTeamHandler(t)
	var held []*http.Cookie
	for i := range 40 {
		path := "/search?" + strings.Repeat("&", i*100)
		req, reply := httptest.NewRequest(http.MethodGet, "http://fleet.test"+signInPath+"?return="+url.QueryEscape(path), nil), httptest.NewRecorder()
		for _, cookie := range held {
			req.AddCookie(cookie)
		}
		handler.ServeHTTP(reply, req)
		for _, set := range reply.Result().Cookies() {
			held = slices.DeleteFunc(held, func(c *http.Cookie) bool { return c.Name == set.Name })
			if len(set.String()) > 4096 || !set.Secure || !set.HttpOnly || !strings.HasPrefix(set.Name, "__Host-") {
				t.Fatalf("it set %s", set)
			}
			if set.MaxAge > 0 {
				held = append(held, &http.Cookie{Name: set.Name, Value: set.Value})
			}
		}
		if size := len(fmt.Sprint(held)); size > 7000 || len(held) < min(i+1, 2) && i < 10 {
			t.Fatalf("after %d attempts the browser has %d cookies, of %d bytes", i+1, len(held), size)
		}
	}
}
