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

// readDiscover returns the verbs of each resource of a scope, under names such as "apps/v1 deployments/scale".
func readDiscover(scope string, legacy bool) (map[string][]string, error) {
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

func (k readKind) awaitDiscovery(t *testing.T, want bool) {
	t.Helper()
	harness.Eventually(t, func(context.Context) error {
		for _, legacy := range []bool{false, true} {
			verbs, err := readDiscover("all", legacy)
			if _, got := verbs[k.apiVersion+" "+k.resource]; err != nil || got != want {
				return fmt.Errorf("is %s in discovery (legacy: %t)? want %t, got %t and the error %w", k.gvr(), legacy, want, got, err)
			}
		}
		return nil
	})
}

func TestReadDiscoveryOffersWhatIsSelectedInBothForms(t *testing.T) {
	for _, scope := range []string{"all", "view"} {
		var legacy map[string][]string
		harness.Eventually(t, func(context.Context) error { // an earlier test's registry may be on its way out
			aggregated, err := readDiscover(scope, false)
			if err == nil {
				legacy, err = readDiscover(scope, true)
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
			readEqual(t, scope+": "+resource, strings.Join(legacy[resource], " "), verbs)
		}
	}
	for _, version := range []string{"v2", "v2beta1"} {
		reply := readPath("all", "/apis").as("application/json;g=apidiscovery.k8s.io;as=APIGroupDiscoveryList;v=" + version).get(t)
		readEqual(t, "aggregated discovery", reply.Get("apiVersion").Str, "apidiscovery.k8s.io/"+version)
	}
	readEqual(t, "a group", readPath("all", "/apis/apps").get(t).Get("preferredVersion.version").Str, "v1")
	readPath("all", "/api/v1/secrets").awaitStatus(t, http.StatusNotFound, "add {apiVersion: v1, kind: Secret} to one")
	readPath("all", "/apis/fleetlens.io/v1alpha1/clusters").awaitStatus(t, http.StatusNotFound, "no cluster of scope")
	readContains(t, admin.Kubectl("all").Must(t, "get", "deploy,po,svc", "-A", "-o", "name"), "service/kubernetes")
}

func TestReadSchemasComeFromTheNewestMemberAndTheVersionFromTheOldest(t *testing.T) {
	members := slices.SortedFunc(slices.Values(fleet.Members), func(a, b *harness.Member) int { return strings.Compare(a.Version, b.Version) })
	oldest, newest := members[0], members[len(members)-1]
	version := readPath("all", "/version")
	readEqual(t, "/version", version.get(t).Get("gitVersion").Str, version.on(oldest.Config).get(t).Get("gitVersion").Str)

	index := readPath("all", "/openapi/v3").get(t).Get("paths").Map()
	readEqual(t, "an unselected group is in the index", index["apis/apiextensions.k8s.io/v1"].Exists(), false)
	document := readPath("all", index["apis/batch/v1"].Get("serverRelativeURL").Str)
	want := document.on(newest.Config).get(t).Raw
	readEqual(t, "the document is the newest member's", document.get(t).Raw == want, true)
	readEqual(t, "and so with a stale hash", document.with("hash=0123").get(t).Raw == want, true)

	kubectl := admin.Kubectl("all")
	readContains(t, kubectl.Must(t, "explain", "jobs.spec.parallelism"), "FIELD: parallelism <integer>")
	readContains(t, kubectl.Must(t, "explain", "jobs.spec.parallelism", "--output=plaintext-openapiv2"), "parallelism <integer>")
}
