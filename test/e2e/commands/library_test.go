package commands

import (
	"os/exec"
	"path/filepath"
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// The example is a module of its own, so it can use only what is public.
func TestTheExampleEmbedsAFleet(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, fixture.Contexts("m1", "m2"))
	program := filepath.Join(l.Home, "embed")
	// With the race detector, it shares the packages that this test was built from.
	if out, err := exec.CommandContext(t.Context(), "go", "-C", "../../../examples/embed", "build", "-race", "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	p := l.Start(nil, program, l.Namespace)
	fixture.Equal(t, "the exit code", p.ExitCode(), 0)
	harness.Must(t, fixture.Lacks(p.Printed(), "in-m1@m1\nin-m2@m2\n", `"m1" has 1`, `"m2" has 1`))
}
