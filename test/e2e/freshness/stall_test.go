package freshness

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// statedDelay is how old an answer without a Warning may be.
const statedDelay = 2 * time.Minute

func TestAStalledWatchIsNoticedAndMadeUpForByAList(t *testing.T) {
	t.Parallel()
	gateway, err := fleet.Member("m3").NewGateway(harness.GatewayOptions{})
	harness.Must(t, err)
	s := newSite(t, gateway.URL)
	s.pods.Add(t, "old@m3")
	watch := s.client.Watch(t.Context(), t, "resourceVersion="+s.client.AwaitPods(t, "kept@m1", s.in("kept"), s.in("old")).Field("metadata.resourceVersion"))

	gateway.DelayWatches(time.Hour)
	s.pods.Add(t, "new@m3")
	s.pods.Remove(t, "old@m3")
	harness.EventuallyWithin(t, statedDelay, func(context.Context) error {
		return s.list(t).Check(http.StatusOK, "the data of cluster "+s.cluster, "its watch has stalled")
	})
	s.client.AwaitPods(t, "kept@m1", s.in("kept"), s.in("new")).Want(t, http.StatusOK, "the data of cluster "+s.cluster)
	watch.Want(t, "ADDED "+s.in("new"), "DELETED "+s.in("old"))
	fixture.AwaitHost(t, "clusters", s.cluster, `status.conditions.#(type=="Synced").reason`, "Stale")

	gateway.DelayWatches(0)
	harness.Eventually(t, func(context.Context) error {
		if reply := s.list(t); reply.Warnings() != "" {
			return errors.New(reply.String())
		}
		return nil
	})
}

func TestQuietResourcesWithoutBookmarksRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	for _, dropped := range [][]string{{"allowWatchBookmarks"}, {"allowWatchBookmarks", "timeoutSeconds"}} {
		t.Run("without "+strings.Join(dropped, " or "), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, fixture.Front(t, fleet.Member("m3"), func(_ http.ResponseWriter, req *http.Request) bool {
				query := req.URL.Query()
				for _, name := range dropped {
					query.Del(name)
				}
				req.URL.RawQuery = query.Encode()
				return false
			}))
			for end := time.Now().Add(100 * time.Second); time.Now().Before(end); time.Sleep(500 * time.Millisecond) {
				if reply := s.client.Get(t, ""); reply.Warnings() != "" || !slices.Equal(reply.Items(), []string{"kept@m1", s.in("kept")}) {
					t.Fatal(reply)
				}
			}
		})
	}
}
