package ui

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	address = "127.0.0.1:7410"
	members = "/apis/search.fleetlens.io/v1alpha1/members"
)

var pod = searchv1alpha1.ScopePath("all") + "/api/v1/namespaces/a/pods/web@m1"

// rig is a dashboard before a server that notes what reaches it, and answers with a page. The browser tests
// cover the way to a real fleet.
type rig struct {
	handler http.Handler
	token   string
	session http.Header
	reached []*http.Request
}

func newRig(t *testing.T) *rig {
	r := &rig{}
	fleet := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.reached = append(r.reached, req)
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("Content-Security-Policy", "default-src *")
		w.Header().Set("Set-Cookie", "from=member")
		w.Header().Set("Location", "/elsewhere")
		w.Header().Set("Warning", `299 - "m2 is stale"`)
		_, _ = io.WriteString(w, "<h1>from a pod</h1>")
	}))
	t.Cleanup(fleet.Close)
	var err error
	r.handler, err = newHandler(Options{
		Root: &rest.Config{Host: fleet.URL + "/prefix", BearerToken: "credential"}, Scope: "all",
		Announce: func(link string, _ bool) { _, r.token, _ = strings.Cut(link, "#link=") },
	}, address)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// do sends a request as the page would. The headers are pairs, and an empty value removes one.
func (r *rig) do(method, path, body string, headers ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(method, "http://"+address+path, strings.NewReader(body))
	if r.session != nil {
		req.Header = r.session.Clone()
	}
	req.Header.Set("Origin", "http://"+address)
	for i := 0; i < len(headers); i += 2 {
		switch name, value := headers[i], headers[i+1]; {
		case name == "Host":
			req.Host = value
		case value == "":
			req.Header.Del(name)
		default:
			req.Header.Set(name, value)
		}
	}
	reply := httptest.NewRecorder()
	r.handler.ServeHTTP(reply, req)
	return reply
}

func (r *rig) signIn(t *testing.T) *rig {
	t.Helper()
	reply := r.do(http.MethodPost, "/session", r.token)
	cookie, err := http.ParseSetCookie(reply.Header().Get("Set-Cookie"))
	if err != nil || !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode {
		t.Fatalf("signing in gave %d and the cookie %v: %v", reply.Code, cookie, err)
	}
	r.session = http.Header{"Cookie": {cookie.Name + "=" + cookie.Value}, keyHeader: {reply.Body.String()}}
	return r
}

func TestALinkWorksOnce(t *testing.T) {
	r := newRig(t)
	first := r.token
	r.signIn(t)
	for _, token := range []string{first, "", strings.Repeat("A", 1<<20)} {
		if reply := r.do(http.MethodPost, "/session", token); reply.Code != http.StatusUnauthorized || reply.Header().Get("Set-Cookie") != "" {
			t.Errorf("the token %.30q gave %d", token, reply.Code)
		}
	}
	r.signIn(t) // with the link that replaced it
}

func TestOnlyTheSignedInPageIsServed(t *testing.T) {
	r := newRig(t).signIn(t)
	for name, test := range map[string]struct {
		method  string
		headers []string
		want    int
	}{
		"no cookie":                 {http.MethodGet, []string{"Cookie", ""}, 401},
		"a wrong cookie":            {http.MethodGet, []string{"Cookie", "fleetlens-7410=wrong"}, 401},
		"the cookie alone":          {http.MethodGet, []string{keyHeader, ""}, 401},
		"another host":              {http.MethodGet, []string{"Host", "site.example:7410", "Origin", ""}, 403},
		"another origin":            {http.MethodGet, []string{"Origin", "http://site.example"}, 403},
		"another port":              {http.MethodPost, []string{"Origin", "http://127.0.0.1:8080"}, 403},
		"a sandboxed page":          {http.MethodGet, []string{"Origin", "null"}, 403},
		"a write with no origin":    {http.MethodDelete, []string{"Origin", ""}, 403},
		"a socket with no origin":   {http.MethodGet, []string{"Upgrade", "websocket", "Origin", ""}, 403},
		"a socket of another place": {http.MethodGet, []string{"Upgrade", "websocket", "Origin", "http://site.example"}, 403},
	} {
		if got := r.do(test.method, pod, "", test.headers...).Code; got != test.want || len(r.reached) > 0 {
			t.Errorf("%s: got %d, want %d, and %d requests were forwarded", name, got, test.want, len(r.reached))
		}
	}
}

func TestABrowserAtAnotherNameIsShownTheWayIn(t *testing.T) {
	r := newRig(t)
	reply := r.do(http.MethodGet, "/browse/pods?q=a", "", "Host", "localhost:7410", "Origin", "", "Accept", "text/html")
	if to := reply.Header().Get("Location"); reply.Code != http.StatusFound || to != "http://"+address+"/browse/pods?q=a" {
		t.Errorf("localhost got %d, to %q", reply.Code, to)
	}
	reply = r.do(http.MethodGet, "/", "", "Host", "localhost:8080", "Origin", "", "Accept", "text/html")
	if reply.Code != http.StatusForbidden || !strings.HasPrefix(reply.Body.String(), "The dashboard answers only at http://"+address) {
		t.Errorf("another port got %d: %s", reply.Code, reply.Body)
	}
}

func TestOnlyTheFleetsObjectsAreForwarded(t *testing.T) {
	all := searchv1alpha1.ScopePath("all")
	for path, want := range map[string]bool{
		members: true,
		"/apis/search.fleetlens.io/v1alpha1/queries":                        true,
		all + "/at/2026-01-02T15:04:05Z/api/v1/pods":                        true,
		all + "/at/2026-01-02T15:04:05Z/api/v1/namespaces/a/pods/web/proxy": false,
		all + "/apis":                          true,
		all + "/api/v1/namespaces/a@m1":        true,
		all + "/api/v1/nodes/proxy":            true,
		pod:                                    true,
		pod + "/log":                           true,
		pod + "/exec":                          true,
		pod + "/proxy":                         false,
		pod + "/proxy/index.html":              false,
		pod + "/%70roxy":                       false,
		pod + "/log/%2E%2E/proxy":              false,
		pod + "%2Fproxy":                       false,
		pod + "/portforward":                   false,
		all + "/api/v1/nodes/n1/proxy":         false,
		all + "/api/v1/proxy/nodes/n1":         false,
		all + "/logs":                          false,
		"/apis/fleetlens.io/v1alpha1/clusters": false,
		searchv1alpha1.ScopePath("m1") + "/api/v1/pods": false,
		"/api/v1/secrets": false,
	} {
		r := newRig(t).signIn(t)
		if r.do(http.MethodGet, path, ""); (len(r.reached) == 1) != want {
			t.Errorf("%s: forwarded %d times", path, len(r.reached))
		}
	}
}

func TestTheFleetSeesTheUsersCredentialAlone(t *testing.T) {
	r := newRig(t).signIn(t)
	r.do(http.MethodGet, members+"?watch=true&"+keyParameter+"="+r.session.Get(keyHeader), "",
		keyHeader, "", "Authorization", "Bearer other", "Impersonate-User", "root")
	if len(r.reached) != 1 {
		t.Fatalf("forwarded %d times", len(r.reached))
	}
	got := r.reached[0]
	if got.RequestURI != "/prefix"+members+"?watch=true" || got.Header.Get("Authorization") != "Bearer credential" ||
		got.Header.Get("Cookie") != "" || got.Header.Get("Impersonate-User") != "" {
		t.Errorf("the fleet got %s with %v", got.RequestURI, got.Header)
	}
}

func TestAMembersReplyIsNeverAPage(t *testing.T) {
	got := newRig(t).signIn(t).do(http.MethodGet, pod+"/log", "").Header()
	policy := strings.Join(got.Values("Content-Security-Policy"), ",")
	if !strings.HasPrefix(got.Get("Content-Type"), "text/plain") || got.Get("X-Content-Type-Options") != "nosniff" ||
		!strings.HasSuffix(policy, "sandbox") || got.Get("Set-Cookie") != "" || got.Get("Location") != "" || got.Get("Warning") == "" {
		t.Errorf("the reply has %v", got)
	}
}

func TestEveryViewGetsThePageUnderAStrictPolicy(t *testing.T) {
	r := newRig(t)
	reply := r.do(http.MethodGet, "/browse/deployments.apps?cluster=m1", "")
	policy, body := reply.Header().Get("Content-Security-Policy"), reply.Body.String()
	_, nonce, _ := strings.Cut(policy, "'nonce-")
	nonce, _, _ = strings.Cut(nonce, "'")
	if strings.Contains(policy, "unsafe") || nonce == "" || !strings.Contains(body, `nonce="`+nonce+`"`) || !strings.Contains(body, `data-scope="all"`) {
		t.Errorf("the policy is %q, and the page %s", policy, body)
	}
	if strings.Contains(r.do(http.MethodGet, "/", "").Body.String(), nonce) {
		t.Error("the nonce was used twice")
	}
	if script := r.do(http.MethodGet, "/assets/index.js", ""); script.Code != http.StatusOK {
		t.Errorf("the script gave %d", script.Code)
	}
}
