package proxy

import (
	"net/url"
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func FuzzAPathStaysInItsScope(f *testing.F) {
	for _, rest := range []string{
		"all/proxy", "all/proxy/", "all/proxy/api/v1/pods", "all/proxy/../../m2/proxy/api", "all/proxy//api", "all/proxy/a%2Fb",
		"all/proxy/%2e%2e/x", "all/proxyx", "/proxy/api", "all/proxy/a%252Fb", "m1/proxy/api/v1/namespaces/a/pods/proxy/proxy/", "../proxy",
	} {
		f.Add(rest)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		u, err := url.ParseRequestURI("/apis/search.fleetlens.io/v1alpha1/proxying/" + rest)
		if err != nil {
			return
		}
		scope, inner, err := splitPath(u)
		if err != nil {
			if !apierrors.IsBadRequest(err) && !apierrors.IsNotFound(err) {
				t.Fatalf("%q gets %v", rest, err)
			}
			return
		}
		// The host authorizes the path's first segments as they stand, and some gateway may clean it afterwards.
		want := strings.TrimSuffix(searchv1alpha1.ScopePath(scope)+inner, "/")
		if path.Clean(u.Path) != want || strings.Contains(scope, "/") || !strings.HasPrefix(inner, "/") {
			t.Fatalf("%q is read as %q in scope %q", u.Path, inner, scope)
		}
	})
}

func FuzzAContinueTokenIsReadOrRefused(f *testing.F) {
	f.Add(cursor{resourceversion.Min, "pods", cache.Key{Namespace: "a", Name: "web", Cluster: "m1"}, true}.String())
	f.Add(cursor{-1, "pods", cache.Key{Name: "web"}, false}.String())
	f.Add(cursor{resourceversion.Min, "secrets", cache.Key{Name: "web"}, false}.String())
	f.Add("bnVsbA")
	f.Add("not base64!")
	f.Fuzz(func(t *testing.T, token string) {
		c, err := parseCursor(token, "pods")
		if err != nil {
			if !apierrors.IsBadRequest(err) {
				t.Fatalf("%q gets %v", token, err)
			}
			return
		}
		if again, err := parseCursor(c.String(), "pods"); err != nil || again != c || c.Version <= 0 || c.Resource != "pods" {
			t.Fatalf("%q is read as %+v, and that as %+v, %v", token, c, again, err)
		}
	})
}

func FuzzAContinueTokenKeepsAnyKey(f *testing.F) {
	f.Add("", "a::b", "m1")
	f.Add("team-a", `ops@"m1"\`, "m2")
	f.Fuzz(func(t *testing.T, namespace, name, cluster string) {
		if name == "" || !utf8.ValidString(namespace) || !utf8.ValidString(name) || !utf8.ValidString(cluster) {
			return
		}
		want := cursor{resourceversion.Min, "pods", cache.Key{Namespace: namespace, Name: name, Cluster: cluster}, false}
		if got, err := parseCursor(want.String(), "pods"); err != nil || got != want {
			t.Fatalf("%+v comes back as %+v, %v", want, got, err)
		}
	})
}

func TestAProxyNameTakesItsSuffixBeforeOrAfterThePort(t *testing.T) {
	for text, want := range map[string][3]string{
		"web":              {"web", "", ""},
		"web@m1":           {"web@m1", "", ""},
		"web@m1:80":        {"web@m1", "", "80"},
		"web:80@m1":        {"web@m1", "", "80"},
		"https:web@m1:443": {"web@m1", "https", "443"},
		"https:web:443@m1": {"web@m1", "https", "443"},
	} {
		name, scheme, port := splitProxyName(text, func(cluster string) bool { return cluster == "m1" })
		if got := [3]string{name, scheme, port}; got != want {
			t.Errorf("%s is read as %q, want %q", text, got, want)
		}
	}
}
