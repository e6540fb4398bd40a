package search

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/member/discovery"
)

func TestKindsAreSpelledAsForKubectl(t *testing.T) {
	catalog := &discovery.Catalog{}
	for _, gv := range []schema.GroupVersion{{Group: "events.k8s.io", Version: "v1"}, {Group: "events.k8s.io", Version: "v1beta1"}, {Version: "v1"}} {
		catalog.Merge(&discovery.Resource{GVR: gv.WithResource("events"), APIResource: metav1.APIResource{
			Kind: "Event", ShortNames: []string{"ev"}, Categories: []string{"news"}, Verbs: []string{"watch"},
		}})
	}
	for kind, want := range map[string]string{
		"events": "v1", "Event": "v1", "ev": "v1", "events.events.k8s.io": "events.k8s.io/v1",
		"events.v1beta1.events.k8s.io": "events.k8s.io/v1beta1", "news": "events.k8s.io/v1 v1", "events.apps": "", "": "",
	} {
		var got []string
		for _, r := range spelled(catalog, kind) {
			got = append(got, r.GVR.GroupVersion().String())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q is %q, want %q", kind, got, want)
		}
	}
}
