package fleet

import (
	"encoding/json"
	"slices"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func TestAPolicyNamesEveryOtherChange(t *testing.T) {
	policy := &fleetv1alpha1.NodeWrites{
		Labels: []fleetv1alpha1.KeyGlob{"a.io/*"}, Taints: []fleetv1alpha1.KeyGlob{"*x"}, Capacity: []fleetv1alpha1.KeyGlob{"a.io/gpu"},
	}
	const node = `{"metadata":{"resourceVersion":"1","labels":{"zone":"1"}},"status":{"capacity":{"cpu":"4"}},` +
		`"spec":{"taints":[{"key":"t","effect":"NoSchedule"},{"key":"u","effect":"NoSchedule"}]}}`
	for patch, want := range map[string][]string{
		`{"metadata":{"resourceVersion":"2","managedFields":[{}],"labels":{"a.io/b":""}}}`:                                         nil,
		`{"spec":{"taints":[{"key":"u","effect":"NoSchedule"},{"key":"t","effect":"NoSchedule"},{"key":"a.io/x","effect":"No"}]}}`: nil,
		`{"status":{"capacity":{"a.io/gpu":"1"}}}`:                                                                                 nil,
		`{"metadata":{"labels":null,"annotations":{"a.io/b":""}}}`:                                                                 {"metadata.annotations[a.io/b]", "metadata.labels[zone]"},
		`{"metadata":{"labels":{"aXio/b":""},"finalizers":["f"]}}`:                                                                 {"metadata.finalizers", "metadata.labels[aXio/b]"},
		`{"spec":{"taints":[{"key":"t","effect":"NoExecute"}]}}`:                                                                   {"spec.taints[t]", "spec.taints[u]"},
		`{"spec":{"unschedulable":true,"novel":{"deep":1}}}`:                                                                       {"spec.novel.deep", "spec.unschedulable"},
		`{"spec":{"empty":{}}}`: {"spec.empty"},
		`{"status":null}`:       {"status.capacity[cpu]"},
	} {
		text, err := jsonpatch.MergePatch([]byte(node), []byte(patch))
		var before, after jsonObject
		if err != nil || json.Unmarshal([]byte(node), &before) != nil || json.Unmarshal(text, &after) != nil {
			t.Fatalf("%s: %v", patch, err)
		}
		if got := violations(policy, before, after); !slices.Equal(got, want) {
			t.Errorf("%s violates %q, want %q", patch, got, want)
		}
	}
}
