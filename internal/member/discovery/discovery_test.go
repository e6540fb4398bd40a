package discovery

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// resourceList reads a line such as "apps/v1 deployments deployments/scale".
func resourceList(line string) *metav1.APIResourceList {
	words := strings.Fields(line)
	list := &metav1.APIResourceList{GroupVersion: words[0]}
	for _, name := range words[1:] {
		list.APIResources = append(list.APIResources, metav1.APIResource{Name: name, Kind: "Thing", Verbs: []string{"get", "update"}})
	}
	return list
}

func catalogOf(lines ...string) *Catalog {
	c := &Catalog{}
	for _, line := range lines {
		c.addList(resourceList(line))
	}
	return c
}

// linesOf is the reverse of catalogOf, in the order that clients are served.
func linesOf(c *Catalog) []string {
	var lines []string
	for _, group := range c.Groups() {
		for _, version := range group.Versions {
			line := version.GroupVersion
			for _, api := range c.List(schema.GroupVersion{Group: group.Name, Version: version.Version}, func(_, _ string) bool { return true }) {
				line += " " + api.Name
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func TestMergedCatalogIsTheUnion(t *testing.T) {
	tests := []struct {
		name                string
		first, second, want []string
	}{
		{"resources", []string{"v1 pods"}, []string{"v1 nodes pods"}, []string{"v1 pods nodes"}},
		{"subresources", []string{"v1 pods pods/log"}, []string{"v1 pods/resize pods pods/log"}, []string{"v1 pods pods/log pods/resize"}},
		{"groups, in the order met", []string{"v1 pods", "b.io/v1 x"}, []string{"a.io/v1 x"}, []string{"v1 pods", "b.io/v1 x", "a.io/v1 x"}},
		{"versions, the most stable first", []string{"a.io/v2alpha1 x", "a.io/v1beta1 x"}, []string{"a.io/v2 x", "a.io/v10 x"},
			[]string{"a.io/v10 x", "a.io/v2 x", "a.io/v1beta1 x", "a.io/v2alpha1 x"}},
		{"not the fleet itself", []string{"v1 pods"}, []string{"search.fleetlens.io/v1alpha1 members"}, []string{"v1 pods"}},
		{"nothing malformed", []string{"v1 pods nodes/proxy"}, []string{"a/b/c x"}, []string{"v1 pods"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			first, merged := catalogOf(test.first...), &Catalog{}
			for _, resource := range slices.Concat(first.Resources, catalogOf(test.second...).Resources) {
				merged.Merge(resource)
			}
			if got := linesOf(merged); !slices.Equal(got, test.want) {
				t.Errorf("want %q, got %q", test.want, got)
			}
			if got := linesOf(first); !slices.Equal(got, linesOf(catalogOf(test.first...))) {
				t.Errorf("a member's own catalog has changed to %q", got)
			}
		})
	}
}

func TestEachResourcePrefersTheFirstVersionThatHasIt(t *testing.T) {
	var got []string
	for _, r := range catalogOf("a.io/v1 x", "a.io/v1beta1 x y").Resources {
		if r.Preferred {
			got = append(got, r.Path("ns"))
		}
	}
	if want := []string{"/apis/a.io/v1/namespaces/ns/x", "/apis/a.io/v1beta1/namespaces/ns/y"}; !slices.Equal(got, want) {
		t.Errorf("want %q, got %q", want, got)
	}
}

func TestVerbsThatAreNotOfferedAreLeftOut(t *testing.T) {
	catalog := catalogOf("v1 pods pods/log pods/exec")
	group, err := catalog.Aggregated(catalog.Groups()[0], func(resource, verb string) bool { return verb == "get" && resource != "pods/exec" })
	if err != nil {
		t.Fatal(err)
	}
	pods := group.Versions[0].Resources[0]
	if got := fmt.Sprintf("%s %d %s", pods.Verbs, len(pods.Subresources), pods.Subresources[0].Subresource); got != "[get] 1 log" {
		t.Errorf("want get, and log alone, got %+v", pods)
	}
	if verbs := catalog.Resources[0].Verbs; !slices.Equal(verbs, metav1.Verbs{"get", "update"}) {
		t.Errorf("the catalog's own verbs have changed to %q", verbs)
	}
}

// serveLegacy serves discovery in its unaggregated form, and fails for one group and version.
func serveLegacy(t *testing.T, failing string, lines ...string) *clientdiscovery.DiscoveryClient {
	var groups metav1.APIGroupList
	documents := map[string]any{"/api": &metav1.APIVersions{Versions: []string{"v1"}}, "/apis": &groups}
	for _, group := range catalogOf(lines...).Groups() {
		if group.Name != "" {
			groups.Groups = append(groups.Groups, group)
		}
	}
	for _, line := range lines {
		if list := resourceList(line); list.GroupVersion != failing {
			documents[GroupVersionPath(schema.FromAPIVersionAndKind(list.GroupVersion, "").GroupVersion())] = list
		}
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); documents[r.URL.Path] == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(documents[r.URL.Path])
	}))
	t.Cleanup(server.Close)
	return clientdiscovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
}

func TestFetchKeepsWhatIsKnownOfAGroupThatIsDown(t *testing.T) {
	previous := catalogOf("v1 pods", "a.io/v1 old old/status", "gone.io/v1 x")
	tests := []struct {
		name, failing string
		previous      *Catalog
		want          []string
	}{
		{"nothing is down", "", previous, []string{"v1 pods nodes", "a.io/v1 new"}},
		{"a known group is down", "a.io/v1", previous, []string{"v1 pods nodes", "a.io/v1 old old/status"}},
		{"an unknown group is down", "a.io/v1", nil, []string{"v1 pods nodes"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			catalog, complete, err := Fetch(t.Context(), serveLegacy(t, test.failing, "v1 pods nodes", "a.io/v1 new"), test.previous)
			if err != nil {
				t.Fatal(err)
			}
			if got := linesOf(catalog); !slices.Equal(got, test.want) || complete != (test.failing == "") {
				t.Errorf("want %q, got %q (complete: %t)", test.want, got, complete)
			}
		})
	}
	if catalog, _, err := Fetch(t.Context(), serveLegacy(t, "v1", "v1 pods", "a.io/v1 new"), previous); err == nil {
		t.Errorf("a server without its core group was believed: %q", linesOf(catalog))
	}
}
