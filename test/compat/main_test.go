// Package compat checks that today's build keeps the promises of earlier releases: programs written against them
// keep working, and what they stored still opens. It sees only what a user sees: the binary, the CRDs and the chart.
// docs/development.md says how a release adds to the data in testdata.
package compat

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/hack/demo/sample"
	"fleetlens.io/fleetlens/test/harness"
)

// root is the repository, as seen from this package.
const root = "../.."

var (
	update = flag.Bool("update", false, "add what today's build offers to the promises in testdata")

	// fleet is a host, the members m1 and m2 with the demo's workload, and the server.
	fleet *harness.Fleet
	// admin may do anything, on the host and in every member.
	admin *harness.User
)

func TestMain(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) error {
	ctx := context.Background()
	var err error
	if fleet, err = harness.Start(ctx, harness.Options{Members: 2, NoJoin: true}); err != nil {
		return err
	}
	if err = sample.Fill(ctx, fleet); err == nil {
		admin, err = fleet.Admin(ctx, "admin")
	}
	if err == nil && m.Run() != 0 {
		err = errors.New("tests failed")
	}
	if err != nil {
		fleet.KeepLogs()
		err = fmt.Errorf("%w\nlogs are in %s", err, fleet.Dir)
	}
	return errors.Join(err, fleet.Close())
}

// dependOnSource keeps go test from reusing a result after the product has changed. It knows only the files that a
// test has looked at, and not those that the server's build or Helm read.
func dependOnSource(t *testing.T) {
	for _, name := range []string{"artifacts", "cmd", "internal", "pkg", "go.mod"} {
		harness.Must(t, filepath.WalkDir(filepath.Join(root, name), func(path string, _ fs.DirEntry, err error) error {
			if err == nil {
				_, err = os.Stat(path)
			}
			return err
		}))
	}
}

// program prepares a run of fleetlens, in a new home whose kubeconfig has one context.
func program(t *testing.T, config *rest.Config, args ...string) (cmd *exec.Cmd, home string) {
	binary, err := fleet.Server.Binary(t.Context())
	harness.Must(t, err)
	home = t.TempDir()
	harness.Must(t, harness.WriteKubeconfig(filepath.Join(home, ".kube", "config"), "only", map[string]*rest.Config{"only": config}))
	cmd = exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	return cmd, home
}

// fleetlens runs a command line as the administrator, and returns its output. The line is split at spaces.
func fleetlens(t *testing.T, line string) []byte {
	t.Helper()
	cmd, home := program(t, admin.HostConfig(), strings.Fields(line)...)
	return bytes.ReplaceAll(output(t, cmd), []byte(home), []byte("$HOME"))
}

// output runs a program that must succeed.
func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return stdout
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	harness.Must(t, err)
	return data
}
