package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func decode(t *testing.T, p Pod) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	if err := json.Unmarshal(p.AppendJSON(nil), &pod); err != nil {
		t.Fatal(err)
	}
	return &pod
}

func TestFactsAreThoseOfThePodsJSON(t *testing.T) {
	for i := range 2 * templateCount {
		p := Pod{Member: i % 3, Index: i / 2 * PodsPerApp, Distinct: i%2 == 1}
		pod, got := decode(t, p), p.Facts()
		want := factsOf(pod)
		if got.MilliCPU != want.MilliCPU || got.Memory != want.Memory || !slices.Equal(got.Images, want.Images) || pod.Name != p.Name() {
			t.Fatalf("%+v is %s with %+v, and its JSON is %s with %+v", p, p.Name(), got, pod.Name, want)
		}
		for _, value := range got.Values {
			if !slices.Contains(want.Values, value) {
				t.Fatalf("%+v has no variable with the value %q", p, value)
			}
		}
		var cells []string
		if err := json.Unmarshal(p.AppendCells(nil), &cells); err != nil || strings.Fields(cells[3])[0] != fmt.Sprint(got.Restarts) {
			t.Fatalf("%+v has %d restarts and the cells %q: %v", p, got.Restarts, cells, err)
		}
	}
}

func TestDistinctPodsDifferAndKeepTheirImages(t *testing.T) {
	seen := map[string]Pod{}
	for i := range 2 * MinPods {
		p := Pod{Member: i % 2, Index: i / 2, Distinct: true}
		pod := decode(t, p)
		owner, main := pod.OwnerReferences[0], pod.Spec.Containers[0]
		for field, value := range []any{owner.Name, owner.UID, pod.Labels, pod.Annotations, main.Args, main.Env, main.Resources.Requests.Memory()} {
			key := fmt.Sprintf("%d: %s", field, marshal(value))
			if other, found := seen[key]; found {
				t.Fatalf("%+v and %+v share field %s", p, other, key)
			}
			seen[key] = p
		}
		if plain := (Pod{Member: p.Member, Index: p.Index}); !slices.Equal(p.Facts().Images, plain.Facts().Images) {
			t.Fatalf("%+v has the images %q, want %q", p, p.Facts().Images, plain.Facts().Images)
		}
	}
}

func TestNodesAreThoseThatPodsRunOn(t *testing.T) {
	for _, pods := range []int{MinPods, MinPods + 3, 1000} {
		used := map[string]bool{}
		for index := range pods {
			used[Pod{Member: 1, Index: index}.Node()] = true
		}
		if got, want := slices.Sorted(slices.Values(Nodes(1, pods))), slices.Sorted(maps.Keys(used)); !slices.Equal(got, want) {
			t.Errorf("%d pods have the nodes %q, want %q", pods, got, want)
		}
	}
}
