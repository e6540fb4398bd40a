package faults

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// The host's minute away is spent on faults that need no host, which also shows that they need none.
func TestFaultsWhileTheHostIsAway(t *testing.T) {
	ctx, m2, namespace := t.Context(), fleet.Member("m2"), fleet.NewNamespace(t)
	fixture.RecoverAfter(t)
	// The server lets this group in without asking the host.
	root := fleet.User(harness.UniqueName(t), "system:masters")
	for _, m := range fleet.Members {
		_, err := m.GrantRole(ctx, root.Prefixed(), "", "cluster-admin")
		harness.Must(t, err)
	}
	client, ordinary := fixture.Client{Config: root.Config("all"), Namespace: namespace}, fixture.Client{Config: fixture.PodUser(t, namespace, "m1", "m2", "m3").Config("all"), Namespace: namespace}
	fixture.CreatePods(t, namespace, "web@m1", "web@m2", "changed@m2", "deleted@m2", "kept@m2")
	client.AwaitPods(t, "changed@m2", "deleted@m2", "kept@m2", "web@m1", "web@m2")
	client.Get(t, "kept").Want(t, http.StatusOK)
	watch := ordinary.Watch(ctx, t, "")
	watch.Want(t, "ADDED changed@m2", "ADDED deleted@m2", "ADDED kept@m2", "ADDED web@m1", "ADDED web@m2")
	inM2 := m2.Client.CoreV1().Pods(namespace)

	t.Cleanup(func() { // without the restart, its informers could take a minute to try the host again
		harness.Must(t, errors.Join(fleet.Host.Relay.Heal(), fleet.Server.Restart(context.Background())))
	})
	fleet.Host.Relay.Stop()
	minute := time.After(time.Minute)

	m2IsAway := func(t *testing.T, writeFailsWithin time.Duration, pods ...string) {
		t.Helper()
		began := time.Now()
		client.Send(ctx, http.MethodPatch, "kept@m2", fixture.TouchPatch).Want(t, http.StatusServiceUnavailable, "cluster m2")
		if took := time.Since(began); took > writeFailsWithin {
			t.Errorf("the write failed after %s", took)
		}
		harness.Eventually(t, func(ctx context.Context) error {
			if ready := fixture.Metric(t, "fleetlens_member_ready", `member="m2"`); ready != 0 {
				return errors.New("m2 counts as ready")
			}
			return nil
		})
		client.AwaitPods(t, pods...).Want(t, http.StatusOK, "the data of cluster m2 is")
		client.Get(t, "kept").Want(t, http.StatusOK, "from the cache")
		client.Ask(t, http.MethodDelete, "web", "").Want(t, http.StatusBadRequest, "web@m1, web@m2")
		if fixture.Metric(t, "fleetlens_member_staleness_seconds", `member="m2"`) == 0 || fixture.Metric(t, "fleetlens_member_staleness_seconds", `member="m1"`) != 0 {
			t.Error("m2, and it alone, should count as stale")
		}
	}

	t.Run("a member dies, changes, loses its history and returns", func(t *testing.T) {
		restarts := fixture.Metric(t, "fleetlens_member_stream_restarts_total", `member="m2"`)
		m2.Relay.Stop()
		fixture.CreatePods(t, namespace, "added@m2")
		_, err := inM2.Patch(ctx, "changed", types.MergePatchType, []byte(fixture.TouchPatch), metav1.PatchOptions{})
		harness.Must(t, errors.Join(err, inM2.Delete(ctx, "deleted", metav1.DeleteOptions{})))
		m2.Kill()
		m2IsAway(t, 5*time.Second, "changed@m2", "deleted@m2", "kept@m2", "web@m1", "web@m2")
		harness.Must(t, errors.Join(m2.Start(ctx), m2.Relay.Heal()))
		watch.Want(t, "ADDED added@m2", "MODIFIED changed@m2", "DELETED deleted@m2")
		fixture.AwaitSynced(t)
		if fixture.Metric(t, "fleetlens_member_stream_restarts_total", `member="m2"`) <= restarts {
			t.Error("no stream restart was counted")
		}
	})

	t.Run("a member freezes", func(t *testing.T) {
		m2.Relay.Freeze()
		fixture.CreatePods(t, namespace, "meanwhile@m1")
		watch.Want(t, "ADDED meanwhile@m1")
		m2IsAway(t, 20*time.Second, "added@m2", "changed@m2", "kept@m2", "meanwhile@m1", "web@m1", "web@m2")
		m2.Relay.Cut() // drops the write
		harness.Must(t, m2.Relay.Heal())
		fixture.AwaitSynced(t)
	})

	t.Run("a member is restored from a backup", func(t *testing.T) {
		backup, err := m2.Backup()
		harness.Must(t, err)
		fixture.CreatePods(t, namespace, "lost@m2")
		_, err = inM2.Patch(ctx, "kept", types.MergePatchType, []byte(fixture.TouchPatch), metav1.PatchOptions{})
		harness.Must(t, errors.Join(err, inM2.Delete(ctx, "added", metav1.DeleteOptions{})))
		watch.Want(t, "ADDED lost@m2", "MODIFIED kept@m2", "MODIFIED added@m2", "DELETED added@m2")

		harness.Must(t, m2.Restore(ctx, backup))
		fixture.CreatePods(t, namespace, "fresh@m2")
		watch.Want(t, "DELETED lost@m2", "MODIFIED kept@m2", "ADDED added@m2", "ADDED fresh@m2")
		fixture.AwaitSynced(t)
		kept := client.Get(t, "kept?resourceVersion=0").Want(t, http.StatusOK)
		if kept.Field("metadata.labels.touched") != "" {
			t.Errorf("the cache has a change that m2 lost: %s", kept)
		}
		client.Ask(t, http.MethodPut, "kept", kept.Body).Want(t, http.StatusOK)
	})

	t.Run("bad requests", func(t *testing.T) { faultBadRequests(t, root) })
	t.Run("abandoned streams", func(t *testing.T) { faultAbandonedStreams(t, root) })

	<-minute
	fixture.CreatePods(t, namespace, "late@m3")
	watch.Want(t, "ADDED late@m3")
	ordinary.Get(t, "").Want(t, http.StatusInternalServerError)
	harness.Must(t, fleet.Host.Relay.Heal())
	harness.Eventually(t, func(ctx context.Context) error {
		return ordinary.Send(ctx, http.MethodGet, "late", "").Check(http.StatusOK)
	})
}
