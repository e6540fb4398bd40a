//go:build !race

package judgement

import (
	"strings"
	"testing"
)

func TestAMistypedNamespaceIsToldFromAnEmptyOne(t *testing.T) {
	t.Parallel()
	const warning = `no cluster has the namespace "mistyped"`
	empty, used := fleet.NewNamespace(t), fleet.NewNamespace(t)
	apply(t, "m2", used, service("web", "nobody", "80"))
	for _, command := range []string{"search -k pods", "images", "images --workloads", "capacity --by namespace"} {
		// The answer is true as it stands, so the warning does not make it partial.
		result := awaitCommand(t, admin, command+" -c m2,m3 --require-complete -n mistyped,"+empty, 0, warning)
		if strings.Contains(result.Stderr, empty) {
			t.Errorf("a namespace that exists is warned of: %s", result)
		}
	}
	awaitCommand(t, admin, "search -k svc -c m2,m3 -n mistyped", 0, warning)
	awaitCommand(t, admin, "search -k svc,namespaces -c m2,m3 -n mistyped", 0, warning, used)
	awaitCommand(t, admin, "search -k svc -c m2,m3 -n mistyped,"+used, 0, warning, "web")
}
