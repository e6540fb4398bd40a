package disruptive

import (
	"context"
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// readLeave takes a member out of the fleet until it joins again, or the test ends.
func readLeave(t *testing.T, name string) {
	t.Helper()
	fleet.Member(name).RecoverAfter(t)
	harness.Must(t, fleet.Member(name).Leave(t.Context()))
}

// readAlias returns a name under which a test may join any member a second time.
func readAlias(t *testing.T) string {
	alias := harness.UniqueName(t)
	t.Cleanup(func() {
		harness.Must(t, fleet.Host.RemoveCluster(context.Background(), alias))
		fixture.ScopeURL(alias, "/version").AwaitStatus(t, 404, "neither a scope nor a member")
	})
	return alias
}

// rejoinForWrites joins a member with other options until the test ends, and waits until the server has taken them up.
func rejoinForWrites(t *testing.T, m *harness.Member, options ...harness.JoinOption) {
	t.Helper()
	join := func(options ...harness.JoinOption) {
		harness.Must(t, m.Join(context.Background(), options...))
		harness.Eventually(t, func(ctx context.Context) error {
			cluster, err := fleet.Host.Fleetlens.FleetV1alpha1().Clusters().Get(ctx, m.Name, metav1.GetOptions{})
			if err == nil && slices.ContainsFunc(cluster.Status.Conditions, func(c metav1.Condition) bool {
				return c.ObservedGeneration != cluster.Generation || c.Status != metav1.ConditionTrue
			}) {
				err = fmt.Errorf("%s is not ready at generation %d: %+v", m.Name, cluster.Generation, cluster.Status.Conditions)
			}
			return err
		})
	}
	t.Cleanup(func() { join() })
	join(options...)
}
