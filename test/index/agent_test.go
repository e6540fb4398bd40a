package index

import (
	"context"
	"testing"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/test/harness"
)

// It is not parallel, since the other tests would see its member.
func TestAWorkerIndexesAMemberThroughItsAgent(t *testing.T) {
	m, client := fleet.Member("m2"), storeClient(t, store.Config())
	agents, _, err := m.JoinByAgent(t.Context(), "edge", "--agent-replicas=1", "--allow-twin")
	harness.Must(t, err)
	defer agents[0].Kill()
	harness.Must(t, store.CreateRegistry(t.Context(), "through-an-agent", harness.Kinds("v1", "ConfigMap")...))
	c := &crew{namespace: fleet.NewNamespace(t), flags: []string{"--lease-duration=2s"}}
	worker := c.hire(t)
	defer func() { harness.Must(t, worker.Stop()) }()

	var record *opensearch.Record
	agrees := func(ctx context.Context) (err error) {
		record, err = compare(ctx, client, "edge", m)
		return err
	}
	c.setIn(t, m, "settings", "first")
	harness.Eventually(t, agrees)
	agents[0].Host.Cut()
	c.setIn(t, m, "settings", "after the tunnel was cut")
	harness.Eventually(t, agrees)

	generations := append(c.converges(t), record.Generation)
	shell := fleet.NewShell(t, map[string]*rest.Config{"host": fleet.Host.Config, "m2": m.Config})
	shell.Fleetlens("unjoin edge --member-context m2").Succeeds()
	shell.Kubectl("delete resourceregistry through-an-agent").Succeeds()
	c.setIn(t, m, "settings", "")
	swept(t, generations...)
}
