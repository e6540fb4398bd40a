package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/discovery"

	"fleetlens.io/fleetlens/test/harness"
)

// Discover returns the verbs of each resource of a scope, under names such as "apps/v1 deployments/scale".
func Discover(scope string, legacy bool) (map[string][]string, error) {
	client := discovery.NewDiscoveryClientForConfigOrDie(admin.Config(scope))
	client.UseLegacyDiscovery = legacy
	_, lists, err := client.ServerGroupsAndResources()
	verbs := map[string][]string{}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			verbs[list.GroupVersion+" "+resource.Name] = resource.Verbs
		}
	}
	return verbs, err
}

// AwaitDiscovery waits until both forms of discovery offer the kind, or until neither does.
func (k Kind) AwaitDiscovery(t *testing.T, want bool) {
	t.Helper()
	harness.Eventually(t, func(context.Context) error {
		for _, legacy := range []bool{false, true} {
			verbs, err := Discover("all", legacy)
			if _, got := verbs[k.APIVersion+" "+k.Resource]; err != nil || got != want {
				return fmt.Errorf("is %s in discovery (legacy: %t)? want %t, got %t and the error %w", k.GVR(), legacy, want, got, err)
			}
		}
		return nil
	})
}

func TestReadDiscoveryOffersWhatIsSelectedInBothForms(t *testing.T) {
	for _, scope := range []string{"all", "view"} {
		var legacy map[string][]string
		harness.Eventually(t, func(context.Context) error { // an earlier test's registry may be on its way out
			aggregated, err := Discover(scope, false)
			if err == nil {
				legacy, err = Discover(scope, true)
			}
			if err == nil && !maps.EqualFunc(aggregated, legacy, slices.Equal) {
				err = fmt.Errorf("aggregated discovery has %v, and legacy discovery %v", aggregated, legacy)
			}
			return err
		})

		want := map[string]string{
			"v1 pods": "create delete get list patch update watch", "v1 pods/log": "get", "v1 pods/exec": "create get", "v1 pods/eviction": "create",
			"apps/v1 deployments/scale": "get patch update", "v1 secrets": "", "fleetlens.io/v1alpha1 clusters": "",
		}
		if scope == "view" {
			want = map[string]string{"v1 pods": "get list watch", "v1 pods/log": "get", "v1 pods/exec": "", "v1 pods/eviction": ""}
		}
		for resource, verbs := range want {
			Equal(t, scope+": "+resource, strings.Join(legacy[resource], " "), verbs)
		}
	}
	for _, version := range []string{"v2", "v2beta1"} {
		reply := ScopeURL("all", "/apis").As("application/json;g=apidiscovery.k8s.io;as=APIGroupDiscoveryList;v=" + version).Get(t)
		Equal(t, "aggregated discovery", reply.Get("apiVersion").Str, "apidiscovery.k8s.io/"+version)
	}
	Equal(t, "a group", ScopeURL("all", "/apis/apps").Get(t).Get("preferredVersion.version").Str, "v1")
	ScopeURL("all", "/api/v1/secrets").AwaitStatus(t, http.StatusNotFound, "add {apiVersion: v1, kind: Secret} to one")
	ScopeURL("all", "/apis/fleetlens.io/v1alpha1/clusters").AwaitStatus(t, http.StatusNotFound, "no cluster of scope")
	Contains(t, admin.Kubectl("all").Must(t, "get", "deploy,po,svc", "-A", "-o", "name"), "service/kubernetes")
}

func TestReadSchemasComeFromTheNewestMemberAndTheVersionFromTheOldest(t *testing.T) {
	members := slices.SortedFunc(slices.Values(fleet.Members), func(a, b *harness.Member) int { return strings.Compare(a.Version, b.Version) })
	oldest, newest := members[0], members[len(members)-1]
	version := ScopeURL("all", "/version")
	Equal(t, "/version", version.Get(t).Get("gitVersion").Str, version.On(oldest.Config).Get(t).Get("gitVersion").Str)

	index := ScopeURL("all", "/openapi/v3").Get(t).Get("paths").Map()
	Equal(t, "an unselected group is in the index", index["apis/apiextensions.k8s.io/v1"].Exists(), false)
	document := ScopeURL("all", index["apis/batch/v1"].Get("serverRelativeURL").Str)
	want := document.On(newest.Config).Get(t).Raw
	Equal(t, "the document is the newest member's", document.Get(t).Raw == want, true)
	Equal(t, "and so with a stale hash", document.With("hash=0123").Get(t).Raw == want, true)

	kubectl := admin.Kubectl("all")
	Contains(t, kubectl.Must(t, "explain", "jobs.spec.parallelism"), "FIELD: parallelism <integer>")
	Contains(t, kubectl.Must(t, "explain", "jobs.spec.parallelism", "--output=plaintext-openapiv2"), "parallelism <integer>")
}
