package onboard

import (
	"errors"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func TestAContextIsNotTakenForAMemberIfItMayLeadToACopy(t *testing.T) {
	member := func(name, address, proxy string) fleetv1alpha1.Cluster {
		return fleetv1alpha1.Cluster{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{memberIDAnnotation: "shared"}},
			Spec:       fleetv1alpha1.ClusterSpec{APIEndpoint: address, ProxyURL: proxy},
		}
	}
	dr, prod := member("dr", "https://dr", ""), []fleetv1alpha1.Cluster{member("prod", "https://prod", "")}
	for name, c := range map[string]struct {
		// contexts has the address of each. All have the member's UID.
		contexts map[string]string
		twins    []fleetv1alpha1.Cluster
		cautious bool
		listErr  error
		want     []string
	}{
		"the UID alone":             {contexts: map[string]string{"a": "https://a"}, want: []string{"a"}},
		"the UID, at two addresses": {contexts: map[string]string{"a": "https://a", "b": "https://b"}},
		"the UID, for a rotation":   {contexts: map[string]string{"a": "https://a"}, cautious: true},
		"the UID, with no list":     {contexts: map[string]string{"a": "https://a"}, listErr: errors.New("forbidden")},
		"the UID, with a twin":      {contexts: map[string]string{"a": "https://a"}, twins: prod},
		"the address":               {contexts: map[string]string{"a": "https://dr/", "dr": "https://b"}, twins: prod, cautious: true, want: []string{"a"}},
		"the name":                  {contexts: map[string]string{"a": "https://a", "dr": "https://b"}, twins: prod, cautious: true, want: []string{"dr"}},
		"the name, at the twin":     {contexts: map[string]string{"dr": "https://prod"}, twins: prod},
		"one address, two proxies":  {contexts: map[string]string{"a": "https://dr"}, twins: []fleetv1alpha1.Cluster{member("prod", "https://dr", "http://proxy")}},
	} {
		r := &Reach{Contexts: map[string]*rest.Config{}, Cautious: c.cautious}
		r.listOnce.Do(func() { r.clusters, r.listErr = slices.Concat(c.twins, []fleetv1alpha1.Cluster{dr}), c.listErr })
		for context, address := range c.contexts {
			r.Contexts[context] = &rest.Config{Host: address}
			r.ids.Store(context, func() string { return "shared" })
		}
		if got, doubt := r.contextsOf(t.Context(), &dr); !slices.Equal(got, c.want) || (doubt == "") == (c.want == nil) {
			t.Errorf("%s: got %q and the doubt %q, want %q", name, got, doubt, c.want)
		}
	}
}
