package commands

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestNodePatchFromTheCommandLine(t *testing.T) {
	t.Parallel()
	pool := fixture.NewNodePool(t, 2, "m1", "m2")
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
	if amount := node.Status.Capacity["example.com/x"]; !fixture.HasNodeTaint(node, "team") || node.Labels["team"] != "ml" || amount.Value() != 1024 || node.Spec.Unschedulable {
		t.Errorf("the node is %v", node)
	}
	shell.Fleetlens("nodes patch %s@m1 --taint team- --label team- --capacity example.com/x- -o yaml", pool.Node(0)).Succeeds("outcome: Patched")
	if node := pool.Stored("m1")[0]; fixture.HasNodeTaint(node, "team") || len(node.Labels) != 1 || len(node.Status.Capacity) != 1 {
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
	t.Parallel()
	ctx, pool := t.Context(), fixture.NewNodePool(t, 2, "m1", "m2")
	spec := pool.Spec()
	spec.Capacity = map[string]intstr.IntOrString{"example.com/licence": intstr.FromInt32(2)}

	tooMany := spec
	tooMany.MaxNodes = 3
	misspelt := spec
	misspelt.TargetCluster.Exclude = []string{"m22"}
	for cause, bad := range map[string]searchv1alpha1.NodePatchSpec{"maxNodes": tooMany, "m22": misspelt, "no target": {Labels: spec.Labels}} {
		if _, err := fixture.SendNodePatch(ctx, admin.HostConfig(), bad); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), cause) {
			t.Errorf("want a 422 about %s, got %v", cause, err)
		}
	}
	readOnly := spec
	readOnly.Scope = "view"
	if _, err := fixture.SendNodePatch(ctx, admin.HostConfig(), readOnly); !apierrors.IsForbidden(err) {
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
	if _, err := fixture.SendNodePatch(ctx, tenant.HostConfig(), otherScope); !apierrors.IsForbidden(err) {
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
