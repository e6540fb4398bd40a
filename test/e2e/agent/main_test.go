//go:build !race

// Package agent tests members that are joined through an agent, or directly with tokens that expire. m1 is direct. m2 has not joined, and each test joins
// it anew. The tests run one at a time, and mostly wait, so make test-agent runs them beside others.
package agent

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

var (
	fleet *harness.Fleet
	admin *harness.User
	edge  *harness.Member
)

func TestMain(m *testing.M) {
	harness.RunSuite(m, harness.Options{Members: 2, NoJoin: true}, func(ctx context.Context, started *harness.Fleet) (err error) {
		fleet, edge = started, started.Member("m2")
		if admin, err = fleet.Admin(ctx, "admin"); err != nil {
			return err
		}
		fixture.Use(fleet, admin)
		return errors.Join(fleet.Member("m1").Join(ctx), fixture.CreateDefaultRegistry(ctx))
	})
}

// operator has an administrator's contexts host and m2.
func operator(t *testing.T) *harness.Shell {
	return fleet.NewShell(t, map[string]*rest.Config{"host": fleet.Host.Config, "m2": edge.Config})
}

// join joins m2 through agents until the test ends.
func join(t *testing.T, flags ...string) []*harness.Agent {
	t.Helper()
	shell := operator(t)
	agents, _, err := edge.JoinByAgent(t.Context(), "m2", flags...)
	t.Cleanup(func() {
		end(t, agents...)
		shell.Fleetlens("unjoin m2 --member-context m2") // the test may have done that
	})
	harness.Must(t, err)
	harness.Must(t, fleet.WaitSynced(t.Context()))
	return agents
}

// end kills agents, and fails the test if one has crashed or raced.
func end(t *testing.T, agents ...*harness.Agent) {
	for _, a := range agents {
		if t.Failed() {
			t.Log(a.Log())
		}
		a.Kill()
		harness.Must(t, a.Stop())
	}
}

func awaitTunnels(t *testing.T, server *harness.Server, want float64) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		got, err := server.Metric(ctx, "fleetlens_member_tunnels", `member="m2"`)
		if err == nil && got != want {
			err = fmt.Errorf("m2 has %v tunnels, want %v", got, want)
		}
		return err
	})
}

// awaitKubectl runs kubectl as admin in the scope all, until it succeeds or fails as wanted and prints each text.
func awaitKubectl(t *testing.T, line string, success bool, texts ...string) {
	t.Helper()
	shell := fleet.NewShell(t, map[string]*rest.Config{"host": admin.Config("all")})
	shell.Eventually(func() harness.Outcome { return shell.Kubectl("%s", line) }, success, texts...)
}
