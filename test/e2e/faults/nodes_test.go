package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestNodePatchOfALargePool(t *testing.T) {
	pool := fixture.NewNodePool(t, 100, "m1", "m2")

	t.Run("loses no taint of another client", func(t *testing.T) {
		pool := fixture.NodePool{T: t, Label: pool.Label}
		ctx, stop := context.WithCancel(t.Context())
		var rivals sync.WaitGroup
		var added sync.Map
		for _, member := range []string{"m1", "m2"} {
			rivals.Go(func() {
				nodes := fleet.Member(member).Client.CoreV1().Nodes()
				// From the far end, so that it changes nodes between the patch's list and its write.
				for i := 0; ctx.Err() == nil && i < 5000; i++ {
					node, err := nodes.Get(ctx, pool.Node(99-i%100), metav1.GetOptions{})
					if key := fmt.Sprint("rival-", i); err == nil {
						node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
						if _, err = nodes.Update(ctx, node, metav1.UpdateOptions{}); err == nil {
							added.Store([3]string{member, node.Name, key}, true)
						}
					}
				}
			})
		}
		defer rivals.Wait()
		defer stop()
		spec := pool.Spec()
		spec.Taints = []searchv1alpha1.NodeTaint{{Key: "ours", Value: "1", Effect: corev1.TaintEffectNoSchedule}}
		pool.PatchUntilDone(spec, 200)
		stop()
		rivals.Wait()

		rivalTaints := 0
		for _, member := range []string{"m1", "m2"} {
			for _, node := range pool.Stored(member) {
				if !fixture.HasNodeTaint(node, "ours") || node.Labels["example.com/team"] != "ml" {
					t.Errorf("%s@%s lacks the patch: %v", node.Name, member, node.Spec.Taints)
				}
				for _, taint := range node.Spec.Taints {
					if _, known := added.LoadAndDelete([3]string{member, node.Name, taint.Key}); known {
						rivalTaints++
					}
				}
			}
		}
		for lost := range added.Range {
			t.Errorf("the rival's taint %v is lost", lost)
		}
		if rivalTaints == 0 {
			t.Error("the rival changed nothing")
		}
	})

	t.Run("reports a member that dies midway, and a second run completes", func(t *testing.T) {
		pool, m2 := fixture.NodePool{T: t, Label: pool.Label}, fleet.Member("m2")
		m2.RecoverAfter(t)
		spec := pool.Spec()
		spec.Labels = map[string]string{"round": "2"}
		first, err := m2.Client.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{LabelSelector: "round=2,pool=" + pool.Label})
		harness.Must(t, err)
		m2.Relay.Delay(300 * time.Millisecond)
		var killer sync.WaitGroup
		defer killer.Wait()
		defer first.Stop()
		killer.Go(func() {
			if _, patched := <-first.ResultChan(); patched {
				m2.Relay.Stop()
			}
		})
		results, err := fixture.SendNodePatch(t.Context(), admin.HostConfig(), spec)
		harness.Must(t, err)
		counts, stored := fixture.CountNodeOutcomes(results), pool.Stored("m2")
		if len(results) != 200 || counts["m1/Patched"] != 100 || counts["m2/Patched"] == 100 {
			t.Fatalf("the outcomes are %v", counts)
		}
		for i, result := range results[100:] {
			has, patched := stored[i].Labels["round"] == "2", result.Outcome == searchv1alpha1.NodePatched
			if has != patched && result.Outcome != searchv1alpha1.NodeUnknown || !patched && !strings.Contains(result.Message, "m2") {
				t.Errorf("%+v, and the node has the label: %t", result, has)
			}
		}
		harness.Must(t, m2.Relay.Heal())
		pool.PatchUntilDone(spec, 200)
		if slices.ContainsFunc(pool.Stored("m2"), func(node corev1.Node) bool { return node.Labels["round"] != "2" }) {
			t.Error("the second run left nodes out")
		}
	})
}
