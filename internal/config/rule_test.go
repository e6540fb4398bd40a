package config

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func TestIndexedNamespacesNeverOverlapOrHoldSecrets(t *testing.T) {
	for _, c := range []struct {
		kind, resource string
		indexed        bool
		selected, want []string
	}{
		{"Pod", "pods", true, []string{"b", "a", "b"}, []string{"a", "b"}},
		{"Pod", "pods", true, []string{"a", ""}, []string{""}},
		{"Pod", "pods", false, []string{""}, nil},
		{"Secret", "secrets", true, []string{"", "a"}, nil},
	} {
		rule := Rule{Indexed: c.indexed}
		for _, namespace := range c.selected {
			rule.Selectors = append(rule.Selectors, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: c.kind, Namespace: namespace})
		}
		resource := &discovery.Resource{
			GVR:         schema.GroupVersionResource{Version: "v1", Resource: c.resource},
			APIResource: metav1.APIResource{Kind: c.kind, Namespaced: true, Verbs: []string{"list", "watch"}},
		}
		if got := IndexedNamespaces([]Rule{rule}, &member.Spec{Name: "m1"}, resource); !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
