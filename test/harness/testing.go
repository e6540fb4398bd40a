package harness

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/rand"
)

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// UniqueName returns a DNS label that starts with the test's name, and differs on every call.
func UniqueName(t testing.TB) string {
	name := notInLabel.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	// Without an m, the random part cannot spell a member's name, which tests look for in what is printed.
	return strings.Trim(name[:min(len(name), 30)], "-") + "-" + strings.ReplaceAll(rand.String(5), "m", "n")
}

// NewNamespace makes a namespace for one test, with the same name in each of Members.
func (f *Fleet) NewNamespace(t testing.TB) string {
	t.Helper()
	name := UniqueName(t)
	for _, m := range f.Members {
		Must(t, m.CreateNamespace(t.Context(), name))
	}
	return name
}

// RecoverAfter undoes a test's faults when it ends: the member runs, its relay is healed, it has joined plainly, and
// its Cluster says Ready and Synced.
func (m *Member) RecoverAfter(t testing.TB) {
	t.Cleanup(func() {
		ctx := context.Background()
		Must(t, m.Start(ctx))
		Must(t, m.Relay.Heal())
		Must(t, m.Join(ctx))
		Must(t, m.fleet.WaitSynced(ctx, m.Name))
	})
}
