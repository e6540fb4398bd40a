package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// nodeLabelWrites sets a label in each way that there is.
func nodeLabelWrites(scope, name string) map[string]func(ctx context.Context, key, value string, subresource ...string) error {
	nodes := admin.Client(scope).CoreV1().Nodes()
	writes := map[string]func(context.Context, string, string, ...string) error{
		"update": func(ctx context.Context, key, value string, subresource ...string) error {
			node, err := nodes.Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if node.Labels[key] = value; len(subresource) > 0 {
				_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
				return err
			}
			node.ResourceVersion = ""
			_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
			return err
		},
	}
	for patchType, template := range map[types.PatchType]string{
		types.JSONPatchType:           `[{"op":"add","path":"/metadata/labels/KEY","value":"VALUE"},{"op":"remove","path":"/metadata/resourceVersion"}]`,
		types.MergePatchType:          `{"metadata":{"labels":{"KEY":"VALUE"},"resourceVersion":null}}`,
		types.StrategicMergePatchType: `{"metadata":{"labels":{"KEY":"VALUE"}}}`,
		types.ApplyYAMLPatchType:      "apiVersion: v1\nkind: Node\nmetadata:\n  name: " + name + "\n  labels: {KEY: VALUE}\n",
	} {
		writes[string(patchType)] = func(ctx context.Context, key, value string, subresource ...string) error {
			options := metav1.PatchOptions{FieldManager: "test"}
			switch patchType {
			case types.ApplyYAMLPatchType:
				options.Force = new(true)
			case types.JSONPatchType:
				key = strings.ReplaceAll(key, "/", "~1")
			}
			_, err := nodes.Patch(ctx, name, patchType, []byte(strings.NewReplacer("KEY", key, "VALUE", value).Replace(template)), options, subresource...)
			return err
		}
	}
	return writes
}

func TestNodePolicy(t *testing.T) {
	ctx, m1, pool := t.Context(), fleet.Member("m1"), fixture.NewNodePool(t, 1, "m1")
	name := pool.Node(0)
	m1.RecoverAfter(t)
	fleet.Host.Kubectl().Must(t, "patch", "cluster", "m1", "--type", "merge", "--patch-file", "../../../artifacts/examples/node-writes.yaml")
	deletable := func(ctx context.Context) error {
		return admin.Client("m1").CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	}
	harness.Eventually(t, func(ctx context.Context) error {
		if _, err := admin.Client("all").CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil || !apierrors.IsForbidden(deletable(ctx)) {
			return fmt.Errorf("the node is not there, or the policy is not in force: %w", err)
		}
		return nil
	})

	t.Run("holds for every patch type, scope and subresource", func(t *testing.T) {
		round := 0
		for scope, asked := range map[string]string{"all": name, "qualified": name + "@m1", "m1": name} {
			for way, write := range nodeLabelWrites(scope, asked) {
				for _, subresource := range [][]string{nil, {"status"}} {
					round++
					value := fmt.Sprint("v", round)
					if err := write(ctx, "zone", value, subresource...); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "metadata.labels[zone]") {
						t.Errorf("%s of %v in %s: want a 403 that names the label, got %v", way, subresource, scope, err)
					}
					harness.Must(t, write(ctx, "example.com/team", value, subresource...))
					listed, err := admin.Client("all").CoreV1().Nodes().List(ctx, pool.Selected())
					harness.Must(t, err)
					if labels := listed.Items[0].Labels; labels["example.com/team"] != value || labels["zone"] != "" {
						t.Errorf("after %s of %v in %s, the next list has %v", way, subresource, scope, labels)
					}
				}
			}
		}
	})

	t.Run("refuses all else", func(t *testing.T) {
		const newNode = `{"apiVersion":"v1","kind":"Node","metadata":{"name":"%s"}}`
		for _, scope := range []string{"all", "m1"} {
			suffix := map[string]string{"all": "@m1"}[scope]
			kubectl := admin.Kubectl(scope).WithStdin(fmt.Sprintf(newNode, name+"-new"+suffix))
			for _, args := range [][]string{
				{"cordon", name}, {"taint", "node", name, "theirs:NoExecute"}, {"delete", "node", name},
				{"patch", "node", name, "--subresource=status", "-p", `{"status":{"capacity":{"cpu":"64"}}}`},
				{"create", "-f", "-"}, {"apply", "--server-side", "-f", "-"},
			} {
				if result := kubectl.Run(ctx, args...); !strings.Contains(result.Stdout+result.Stderr, "nodeWrites policy") {
					t.Errorf("in %s: %s", scope, result)
				}
			}
		}
		if err := admin.Client("m1").CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, pool.Selected()); !apierrors.IsForbidden(err) {
			t.Errorf("deleting a collection: %v", err)
		}
		// The member would merge the two, and so find nothing to change in a dry run of these very bytes.
		live, err := json.Marshal(pool.Stored("m1")[0])
		harness.Must(t, err)
		twice := strings.Replace(string(live), `,"managedFields":`, `,"labels":{},"managedFields":`, 1)
		if err := admin.Client("m1").CoreV1().RESTClient().Put().Resource("nodes").Name(name).
			SetHeader("Content-Type", "application/json").Body([]byte(twice)).Do(ctx).Error(); !apierrors.IsForbidden(err) {
			t.Errorf("an update with labels twice: %v", err)
		}
		spec := pool.Spec()
		spec.Labels, spec.Unschedulable = map[string]string{"example.com/patched": "yes"}, new(true)
		if results := pool.Expect(admin, spec, "m1/Failed:1"); !strings.Contains(results[0].Message, "spec.unschedulable") {
			t.Errorf("the NodePatch's refusal reads %q", results[0].Message)
		}
		if node := pool.Stored("m1")[0]; node.Spec.Unschedulable || fixture.HasNodeTaint(node, "theirs") || node.Status.Capacity.Cpu().Value() != 4 || node.Labels["example.com/patched"] != "" {
			t.Errorf("something got through: %v", node)
		}
		spec.Unschedulable = nil
		pool.Expect(admin, spec, "m1/Patched:1")
	})

	// A write that is harmless when it is checked must not land on a later state, where it is not.
	t.Run("pins a write to the state that was checked", func(t *testing.T) {
		nodes, direct := admin.Client("m1").CoreV1().Nodes(), m1.Client.CoreV1().Nodes()
		racing, stop := context.WithCancel(ctx)
		var tenant sync.WaitGroup
		defer tenant.Wait()
		defer stop()
		tenant.Go(func() {
			for racing.Err() == nil {
				_, _ = nodes.Patch(racing, name, types.MergePatchType, []byte(`{"metadata":{"labels":{"zone":null}}}`), metav1.PatchOptions{})
			}
		})
		setZone := func(value string) *corev1.Node {
			node, err := direct.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata":{"labels":{"zone":`+value+`}}}`), metav1.PatchOptions{})
			harness.Must(t, err)
			return node
		}
		for range 60 {
			setZone("null")
			_ = deletable(ctx) // about as long as the tenant's check takes
			set := setZone(`"a"`)
			_ = deletable(ctx)
			if node := pool.Stored("m1")[0]; node.ResourceVersion != set.ResourceVersion {
				t.Fatalf("the tenant changed the node to %v", node.Labels)
			}
		}
	})
}

func TestNodePatchObeysEachClustersWrites(t *testing.T) {
	pool, m1 := fixture.NewNodePool(t, 1, "m1", "m2"), fleet.Member("m1")
	m1.RecoverAfter(t)
	harness.Must(t, m1.Join(t.Context(), harness.WithLabels(map[string]string{"env": "prod"}),
		harness.WithSpec(func(spec *fleetv1alpha1.ClusterSpec) { spec.Writes = fleetv1alpha1.WritesNamed })))
	harness.Eventually(t, func(ctx context.Context) error {
		return fleet.Kubectl(admin.HostConfig()).Run(ctx, "create", "--dry-run=server", "-f", "../../../artifacts/examples/nodepatch.yaml").Err()
	})
	spec := pool.Spec()
	pool.Expect(admin, spec, "m1/Failed:1 m2/Patched:1")
	spec.TargetCluster.ClusterNames = []string{"m1"}
	pool.Expect(admin, spec, "m1/Patched:1")
}
