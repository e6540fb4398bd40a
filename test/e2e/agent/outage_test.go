//go:build !race

package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestALostTunnelIsAnOutageWithItsOwnReason(t *testing.T) {
	agent := join(t, "--agent-replicas=1")[0]
	namespace := fleet.NewNamespace(t)
	fixture.CreatePods(t, namespace, "web@m1", "web@m2")
	awaitKubectl(t, "get pod web@m2 -n "+namespace, true)

	agent.Host.Stop()
	fixture.AwaitReason(t, "m2", "NoTunnel", "no tunnel")
	operator(t).Fleetlens("status").Succeeds("its agent has had no tunnel to the server since")
	fleet.NewShell(t, map[string]*rest.Config{"host": admin.HostConfig()}).Fleetlens("doctor").Fails("NoTunnel", "kubectl logs --namespace fleetlens-access --selector fleetlens.io/agent-of=m2")
	awaitKubectl(t, "get pods -n "+namespace, true, "Warning", "m2", "tunnel")
	awaitKubectl(t, "label pod web@m2 a=b -n "+namespace, false, "m2", "tunnel")

	fixture.CreatePods(t, namespace, "late@m2")
	harness.Must(t, agent.Host.Heal())
	awaitKubectl(t, "get pods -n "+namespace, true, "late")

	agent.Member.Stop()
	fixture.AwaitReason(t, "m2", "Unreachable", "its agent is connected, but its API server does not answer")
	harness.Must(t, agent.Member.Heal())
	fixture.AwaitReason(t, "m2", "Ready", "")
}

// keepsWorking shows that writes and the cache work after a fault.
func keepsWorking(t *testing.T, namespace, name string) {
	t.Helper()
	awaitKubectl(t, fmt.Sprintf("run %s@m2 --image=web -n %s --dry-run=server", name, namespace), true)
	fixture.CreatePods(t, namespace, name+"@m2")
	awaitKubectl(t, "get pods -n "+namespace, true, name)
}

func outages(t *testing.T, server *harness.Server) int {
	t.Helper()
	log, err := os.ReadFile(server.LogPath())
	harness.Must(t, err)
	return strings.Count(string(log), `"Member is not ready"`)
}

func TestASecondAgentTakesOverWithoutAnOutage(t *testing.T) {
	agents := join(t, "--agent-replicas=5")
	namespace := fleet.NewNamespace(t)
	before := outages(t, fleet.Server)

	harness.Must(t, agents[0].Stop())
	keepsWorking(t, namespace, "after-a-stop")
	agents[1].Member.Stop()
	keepsWorking(t, namespace, "after-it-lost-its-api-server")
	agents[2].Host.Freeze()
	keepsWorking(t, namespace, "after-a-freeze")
	agents[3].Member.Freeze()
	harness.Eventually(t, func(ctx context.Context) error {
		return admin.Kubectl("m2").Run(ctx, "get", "--raw=/version", "--request-timeout=1s").Err()
	})
	fixture.Equal(t, "outages", outages(t, fleet.Server), before)
}

func TestEveryReplicaHasTheMemberAndANewLeaderGetsItsAgents(t *testing.T) {
	join(t)
	namespace := fleet.NewNamespace(t)
	replicas := fleet.UseReplicas(t)
	timing := []string{"--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=500ms"}
	first := replicas.Start(timing...)
	replicas.Route(first)
	harness.Eventually(t, first.Leads)
	replicas.AwaitAPIService()
	awaitTunnels(t, first.Server, 2)
	second, third := replicas.Start(timing...), replicas.Start(timing...)
	replicas.Route(first, second, third)

	objects := func(ctx context.Context, r *harness.Replica) (float64, error) {
		return r.Metric(ctx, "fleetlens_member_objects", `member="m2"`)
	}
	followersAgreeWith := func(leader *harness.Replica, followers ...*harness.Replica) {
		t.Helper()
		harness.Eventually(t, func(ctx context.Context) error {
			for _, follower := range followers {
				want, wantErr := objects(ctx, leader)
				got, gotErr := objects(ctx, follower)
				if err := errors.Join(wantErr, gotErr); err != nil || got != want {
					return errors.Join(err, fmt.Errorf("a follower has %v objects of m2, and the leader %v", got, want))
				}
			}
			return nil
		})
	}
	keepsWorking(t, namespace, "first")
	followersAgreeWith(first, second, third)

	harness.Must(t, first.Stop())
	harness.Eventually(t, func(ctx context.Context) error {
		if second.Leads(ctx) != nil {
			second, third = third, second
		}
		return second.Leads(ctx)
	})
	keepsWorking(t, namespace, "after-a-handover")
	followersAgreeWith(second, third)
	fixture.Equal(t, "outages in a handover", outages(t, second.Server)+outages(t, third.Server), 0)

	second.Kill()
	awaitTunnels(t, third.Server, 2)
	keepsWorking(t, namespace, "after-a-kill")
}
