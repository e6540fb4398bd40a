package index

import (
	"context"
	"net/http"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
)

// The settings are the whole store's, so this test does not run in parallel.
func TestAnIndexIsMadeWithinTheStoresRules(t *testing.T) {
	earlier := newScratch(t)
	want := func(s *scratch, replicas, refresh string) {
		t.Helper()
		var reply map[string]struct{ Settings map[string]any }
		harness.Must(t, s.Do(t.Context(), http.MethodGet, "/"+s.Index()+"/_settings?flat_settings=true", nil, &reply))
		if got := reply[s.Index()+"-objects"].Settings; got["index.auto_expand_replicas"] != replicas || got["index.refresh_interval"] != refresh {
			t.Errorf("want the replicas %s and a refresh of %s, got %v", replicas, refresh, got)
		}
		harness.Must(t, s.write(s.put(podAt(1))))
	}
	configure := func(ctx context.Context, settings map[string]any) {
		harness.Must(t, earlier.Do(ctx, http.MethodPut, "/_cluster/settings", map[string]any{"persistent": settings}, nil))
	}
	rules := map[string]any{
		"cluster.routing.allocation.awareness.attributes":        "zone",
		"cluster.routing.allocation.awareness.force.zone.values": "a,b,c",
		"cluster.routing.allocation.awareness.balance":           true,
		"cluster.default.index.refresh_interval":                 "10s",
		"cluster.minimum.index.refresh_interval":                 "5s",
	}
	configure(t.Context(), rules)
	t.Cleanup(func() {
		for name := range rules {
			rules[name] = nil
		}
		configure(context.Background(), rules)
	})

	want(newScratch(t), "0-2", "5000ms")
	harness.Must(t, earlier.CreateIndex(t.Context(), 1))
	want(earlier, "0-1", "1000ms")
}
