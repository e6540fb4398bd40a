package kubeconfig

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestContextsGetShortNames(t *testing.T) {
	for _, want := range []map[string]string{
		{"arn:aws:eks:eu-west-1:123:cluster/prod": "prod", "gke_shop_europe-west1-b_web": "web", "kind-dev": "kind-dev", "My Cluster": "my-cluster"},
		{"kubernetes-admin@lab": "lab", "me@example.com@shop.eu-west-1.eksctl.io": "shop", "team/api-ocp-example-com:6443/kube:admin": "api-ocp-example-com"},
		{"prod": "prod", "admin@prod": "admin-prod"},
		{"gke_a_zone_prod": "gke-a-zone-prod", "gke_b_zone_prod": "gke-b-zone-prod"},
	} {
		n := newNames(nil)
		if n.assign(slices.Collect(maps.Keys(want))); !maps.Equal(n.of, want) {
			t.Errorf("got %q, want %q", n.of, want)
		}
	}
}

func TestNamesAreDistinctLabelsThatNeverChange(t *testing.T) {
	parts := []string{"all", "prod", "Prod", "@", "/", ":", "-", "本番", " ", "", strings.Repeat("x", 70)}
	for seed := range uint64(200) {
		random, n := rand.New(rand.NewPCG(seed, 0)), newNames([]string{"all"})
		for range 4 {
			before, contexts := maps.Clone(n.of), map[string]bool{}
			for range 6 {
				contexts[fmt.Sprint(parts[random.IntN(len(parts))], parts[random.IntN(len(parts))])] = true
			}
			n.assign(slices.Collect(maps.Keys(contexts)))
			seen := map[string]bool{"all": true}
			for context, name := range n.of {
				if seen[name] || len(validation.IsDNS1123Label(name)) > 0 || before[context] != "" && before[context] != name {
					t.Fatalf("seed %d: %q is %q, in %q after %q", seed, context, name, n.of, before)
				}
				seen[name] = true
				delete(contexts, context)
			}
			if len(contexts) > 0 {
				t.Fatalf("seed %d: %v have no name", seed, contexts)
			}
		}
	}
}

func TestGlobsMatchWholeNamesAcrossSlashes(t *testing.T) {
	const name = "arn:aws:cluster/prod.1"
	for glob, want := range map[string]bool{"*prod*": true, "arn:*": true, "*prod?1": true, name: true, "prod*": false, "*pro..1": false, "[": false, "": false} {
		if got := (Globs{glob}).Match(name); got != want {
			t.Errorf("%q matches: %t", glob, got)
		}
	}
}
