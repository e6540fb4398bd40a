package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	"fleetlens.io/fleetlens/test/harness"
)

// NodePool is the nodes of one test, which have the same names in each of its members.
type NodePool struct {
	*testing.T
	Label string
}

// NewNodePool creates that many nodes in each member, until the test ends.
func NewNodePool(t *testing.T, size int, members ...string) NodePool {
	pool := NodePool{t, harness.UniqueName(t)}
	for _, member := range members {
		nodes := fleet.Member(member).Client.CoreV1().Nodes()
		t.Cleanup(func() {
			harness.Eventually(t, func(ctx context.Context) error {
				return nodes.DeleteCollection(ctx, metav1.DeleteOptions{}, pool.Selected())
			})
		})
		for i := range size {
			_, err := nodes.Create(t.Context(), &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: pool.Node(i), Labels: map[string]string{"pool": pool.Label}},
				Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{"cpu": resource.MustParse("4")}},
			}, metav1.CreateOptions{})
			harness.Must(t, err)
		}
	}
	return pool
}

// Node returns the name of the node with an index.
func (p NodePool) Node(i int) string { return fmt.Sprintf("%s-%03d", p.Label, i) }

// Selected returns options that select the pool's nodes.
func (p NodePool) Selected() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: "pool=" + p.Label}
}

// Stored returns the pool's nodes as a member holds them.
func (p NodePool) Stored(member string) []corev1.Node {
	list, err := fleet.Member(member).Client.CoreV1().Nodes().List(p.Context(), p.Selected())
	harness.Must(p, err)
	return list.Items
}

// Spec labels the whole pool.
func (p NodePool) Spec() searchv1alpha1.NodePatchSpec {
	return searchv1alpha1.NodePatchSpec{
		NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"pool": p.Label}},
		Labels:       map[string]string{"example.com/team": "ml"}, MaxNodes: 200,
	}
}

// SendNodePatch creates a NodePatch, and returns its results.
func SendNodePatch(ctx context.Context, root *rest.Config, spec searchv1alpha1.NodePatchSpec, dryRun ...string) ([]searchv1alpha1.NodeResult, error) {
	reply, err := versioned.NewForConfigOrDie(root).SearchV1alpha1().NodePatches().Create(ctx,
		&searchv1alpha1.NodePatch{Spec: spec}, metav1.CreateOptions{DryRun: dryRun})
	if err != nil {
		return nil, err
	}
	return reply.Status.Results, nil
}

// Expect sends a patch, and checks how many nodes of each member end in each way.
func (p NodePool) Expect(user *harness.User, spec searchv1alpha1.NodePatchSpec, want string, dryRun ...string) []searchv1alpha1.NodeResult {
	p.Helper()
	results, err := SendNodePatch(p.Context(), user.HostConfig(), spec, dryRun...)
	harness.Must(p, err)
	if got := fmt.Sprint(CountNodeOutcomes(results)); got != "map["+want+"]" {
		p.Fatalf("the outcomes are %s, want %s: %+v", got, want, results)
	}
	return results
}

// CountNodeOutcomes counts results under keys such as "m1/Patched".
func CountNodeOutcomes(results []searchv1alpha1.NodeResult) map[string]int {
	counts := map[string]int{}
	for _, result := range results {
		counts[result.Cluster+"/"+string(result.Outcome)]++
	}
	return counts
}

// PatchUntilDone sends a patch again for as long as a slow machine leaves nodes without their turn.
func (p NodePool) PatchUntilDone(spec searchv1alpha1.NodePatchSpec, size int) {
	harness.EventuallyWithin(p, 2*harness.Timeout, func(ctx context.Context) error {
		results, err := SendNodePatch(ctx, admin.HostConfig(), spec)
		done := slices.DeleteFunc(slices.Clone(results), func(r searchv1alpha1.NodeResult) bool {
			return r.Outcome != searchv1alpha1.NodePatched && r.Outcome != searchv1alpha1.NodeUnchanged
		})
		if err == nil && len(done) != size {
			err = fmt.Errorf("the outcomes are %v", CountNodeOutcomes(results))
		}
		return err
	})
}

// HasNodeTaint reports whether a node has a taint with the key.
func HasNodeTaint(node corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

func TestNodePatchOfALargePool(t *testing.T) {
	pool := NewNodePool(t, 100, "m1", "m2")

	t.Run("loses no taint of another client", func(t *testing.T) {
		pool := NodePool{T: t, Label: pool.Label}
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
				if !HasNodeTaint(node, "ours") || node.Labels["example.com/team"] != "ml" {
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
		pool, m2 := NodePool{T: t, Label: pool.Label}, fleet.Member("m2")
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
		results, err := SendNodePatch(t.Context(), admin.HostConfig(), spec)
		harness.Must(t, err)
		counts, stored := CountNodeOutcomes(results), pool.Stored("m2")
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

func TestNodePatchFromTheCommandLine(t *testing.T) {
	pool := NewNodePool(t, 2, "m1", "m2")
	shell := fleet.NewShell(t, map[string]*rest.Config{"host": admin.HostConfig(), "m1": fleet.Member("m1").Config})
	patch := "nodes patch -l pool=" + pool.Label + " "
	shell.Fleetlens("%s", patch+"--cordon --dry-run").Succeeds("[4/4] " + pool.Node(1) + "@m2 Patched")
	shell.Fleetlens("%s", patch+"--cordon --max-nodes 3").Fails("maxNodes")
	shell.Fleetlens("%s", patch+"--cordon --cluster=").Fails("--cluster is empty")
	shell.Fleetlens("%s", patch+"--cordon --scope view").Fails("read-only")
	shell.Fleetlens("nodes patch -l pool=none --cordon").Fails("no node matches")
	shell.Fleetlens("%s", patch+"--exclude-cluster m2 --taint team=ml:NoSchedule --label team=ml --capacity example.com/x=1Ki").
		Succeeds("[2/2] " + pool.Node(1) + "@m1 Patched")
	node := pool.Stored("m1")[0]
	if amount := node.Status.Capacity["example.com/x"]; !HasNodeTaint(node, "team") || node.Labels["team"] != "ml" || amount.Value() != 1024 || node.Spec.Unschedulable {
		t.Errorf("the node is %v", node)
	}
	shell.Fleetlens("nodes patch %s@m1 --taint team- --label team- --capacity example.com/x- -o yaml", pool.Node(0)).Succeeds("outcome: Patched")
	if node := pool.Stored("m1")[0]; HasNodeTaint(node, "team") || len(node.Labels) != 1 || len(node.Status.Capacity) != 1 {
		t.Errorf("after the removal the node is %v", node)
	}

	binary, err := fleet.Server.Binary(t.Context())
	harness.Must(t, err)
	shell.Fleetlens("local --contexts m1 -- %s %s--cordon", binary, patch).Succeeds("[2/2] " + pool.Node(1) + "@m1 Patched")
	if !pool.Stored("m1")[1].Spec.Unschedulable || pool.Stored("m2")[1].Spec.Unschedulable {
		t.Error("the local fleet of m1 did not cordon m1's nodes alone")
	}
}

func TestNodePatchOutcomes(t *testing.T) {
	ctx, pool := t.Context(), NewNodePool(t, 2, "m1", "m2")
	spec := pool.Spec()
	spec.Capacity = map[string]intstr.IntOrString{"example.com/licence": intstr.FromInt32(2)}

	tooMany := spec
	tooMany.MaxNodes = 3
	misspelt := spec
	misspelt.TargetCluster.Exclude = []string{"m22"}
	for cause, bad := range map[string]searchv1alpha1.NodePatchSpec{"maxNodes": tooMany, "m22": misspelt, "no target": {Labels: spec.Labels}} {
		if _, err := SendNodePatch(ctx, admin.HostConfig(), bad); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), cause) {
			t.Errorf("want a 422 about %s, got %v", cause, err)
		}
	}
	readOnly := spec
	readOnly.Scope = "view"
	if _, err := SendNodePatch(ctx, admin.HostConfig(), readOnly); !apierrors.IsForbidden(err) {
		t.Errorf("through a read-only scope: %v", err)
	}

	// The tenant may patch nodes in m1 alone, and not their status.
	tenant := fleet.User(harness.UniqueName(t))
	_, err := fleet.Host.Grant(ctx, harness.UserSubject(tenant.Name), "",
		harness.Rule("create", searchv1alpha1.GroupName, "nodepatches"), harness.Rule("patch", searchv1alpha1.GroupName, "proxying/proxy", "all"))
	harness.Must(t, err)
	_, err = tenant.Allow(ctx, fleet.Member("m1"), "", harness.Rule("get,list,patch", "", "nodes"))
	harness.Must(t, err)
	otherScope := spec
	otherScope.Scope = "qualified"
	if _, err := SendNodePatch(ctx, tenant.HostConfig(), otherScope); !apierrors.IsForbidden(err) {
		t.Errorf("through a scope that the host does not allow: %v", err)
	}
	pool.Expect(tenant, spec, "m1/Partial:2 m2/Failed:1 m3/Failed:1", metav1.DryRunAll)
	pool.Expect(admin, spec, "m1/Patched:2 m2/Patched:2", metav1.DryRunAll)
	if node := pool.Stored("m1")[0]; len(node.Labels) != 1 || len(node.Status.Capacity) != 1 {
		t.Fatalf("a refusal or a dry run changed %v", node)
	}
	if results := pool.Expect(tenant, spec, "m1/Partial:2 m2/Failed:1 m3/Failed:1"); !strings.Contains(results[0].Message, "nodes/status") {
		t.Errorf("the refused capacity reads %q", results[0].Message)
	}
	pool.Expect(tenant, spec, "m1/Failed:2 m2/Failed:1 m3/Failed:1")
	pool.Expect(admin, spec, "m1/Patched:2 m2/Patched:2")
	listed, err := admin.Client("all").CoreV1().Nodes().List(ctx, pool.Selected())
	harness.Must(t, err)
	if len(listed.Items) != 4 || slices.ContainsFunc(listed.Items, func(node corev1.Node) bool { return len(node.Status.Capacity) != 2 }) {
		t.Errorf("the next list lacks the patch: %v", listed.Items)
	}
	pool.Expect(admin, spec, "m1/Unchanged:2 m2/Unchanged:2")

	spec.NodeSelector, spec.Unschedulable = nil, new(true)
	spec.Nodes = []searchv1alpha1.NodeReference{
		{Cluster: "m1", Name: pool.Node(0), UID: pool.Stored("m1")[0].UID}, {Cluster: "m2", Name: pool.Node(0), UID: pool.Stored("m1")[0].UID},
		{Cluster: "m2", Name: "gone"},
	}
	pool.Expect(admin, spec, "m1/Patched:1 m2/Skipped:2")
	spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": "another"}}
	pool.Expect(admin, spec, "m1/Skipped:1 m2/Skipped:2")
}
