package api

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestReadDiscoveryOffersWhatIsSelectedInBothForms(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"all", "view"} {
		var legacy map[string][]string
		harness.Eventually(t, func(context.Context) error { // another test's custom kind may come or go between the two
			aggregated, err := fixture.Discover(scope, false)
			if err == nil {
				legacy, err = fixture.Discover(scope, true)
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
			fixture.Equal(t, scope+": "+resource, strings.Join(legacy[resource], " "), verbs)
		}
	}
	for _, version := range []string{"v2", "v2beta1"} {
		reply := fixture.ScopeURL("all", "/apis").As("application/json;g=apidiscovery.k8s.io;as=APIGroupDiscoveryList;v=" + version).Get(t)
		fixture.Equal(t, "aggregated discovery", reply.Get("apiVersion").Str, "apidiscovery.k8s.io/"+version)
	}
	fixture.Equal(t, "a group", fixture.ScopeURL("all", "/apis/apps").Get(t).Get("preferredVersion.version").Str, "v1")
	fixture.ScopeURL("all", "/api/v1/secrets").AwaitStatus(t, http.StatusNotFound, "add {apiVersion: v1, kind: Secret} to one")
	fixture.ScopeURL("all", "/apis/fleetlens.io/v1alpha1/clusters").AwaitStatus(t, http.StatusNotFound, "no cluster of scope")
	fixture.Contains(t, admin.Kubectl("all").Must(t, "get", "deploy,po,svc", "-A", "-o", "name"), "service/kubernetes")
}

func TestReadSchemasComeFromTheNewestMemberAndTheVersionFromTheOldest(t *testing.T) {
	t.Parallel()
	members := slices.SortedFunc(slices.Values(fleet.Members), func(a, b *harness.Member) int { return strings.Compare(a.Version, b.Version) })
	oldest, newest := members[0], members[len(members)-1]
	version := fixture.ScopeURL("all", "/version")
	fixture.Equal(t, "/version", version.Get(t).Get("gitVersion").Str, version.On(oldest.Config).Get(t).Get("gitVersion").Str)

	index := fixture.ScopeURL("all", "/openapi/v3").Get(t).Get("paths").Map()
	fixture.Equal(t, "an unselected group is in the index", index["apis/apiextensions.k8s.io/v1"].Exists(), false)
	document := fixture.ScopeURL("all", index["apis/batch/v1"].Get("serverRelativeURL").Str)
	want := document.On(newest.Config).Get(t).Raw
	fixture.Equal(t, "the document is the newest member's", document.Get(t).Raw == want, true)
	fixture.Equal(t, "and so with a stale hash", document.With("hash=0123").Get(t).Raw == want, true)

	kubectl := admin.Kubectl("all")
	fixture.Contains(t, kubectl.Must(t, "explain", "jobs.spec.parallelism"), "FIELD: parallelism <integer>")
	fixture.Contains(t, kubectl.Must(t, "explain", "jobs.spec.parallelism", "--output=plaintext-openapiv2"), "parallelism <integer>")
}
