package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// DefaultKubernetes is the minor of the host, and of members and kubectl unless Options say otherwise.
const DefaultKubernetes = "1.34"

// repository is the root of the checkout.
type repository string

func findRepository() (repository, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "tools.sh")); err == nil {
			return repository(dir), nil
		}
	}
	return "", errors.New("the harness must run inside a checkout of Fleetlens")
}

func (r repository) path(name string) string {
	return filepath.Join(string(r), name)
}

func (r repository) kubernetes(minor, program string) string {
	return r.path(".tools/kubernetes-" + minor + "/" + program)
}

// provideTools lets a plain `go test` work in a new clone.
func (r repository) provideTools(ctx context.Context, minors []string) error {
	args := []string{"etcd"}
	for _, minor := range slices.Compact(slices.Sorted(slices.Values(minors))) {
		args = append(args, "kubernetes-"+minor)
	}
	return r.run(ctx, r.path("hack/tools.sh"), args...)
}

// buildServer builds fleetlens, with the race detector if this program has it. Each calling program has a lasting
// path of its own, so an unchanged server is not linked again, and test packages do not overwrite each other's.
func (r repository) buildServer(ctx context.Context) (string, error) {
	args, owner := []string{"build"}, filepath.Base(os.Args[0])
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args, owner = append(args, "-race"), owner+"-race"
	}
	binary := r.path(".tools/build/" + owner + "/fleetlens")
	return binary, r.run(ctx, "go", append(args, "-o", binary, "./cmd/fleetlens")...)
}

func (r repository) run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = string(r), os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
