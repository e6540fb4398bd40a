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
	"syscall"
	"testing"
	"time"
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

// RepositoryRoot returns the root of the checkout.
func RepositoryRoot() (string, error) {
	root, err := findRepository()
	return string(root), err
}

func (r repository) path(name string) string {
	return filepath.Join(string(r), name)
}

func (r repository) kubernetes(minor, program string) string {
	return r.path(".tools/kubernetes-" + minor + "/" + program)
}

// provideTools lets a plain `go test` work in a new clone.
func (r repository) provideTools(ctx context.Context, minors []string) error {
	tools := []string{"etcd"}
	for _, minor := range slices.Compact(slices.Sorted(slices.Values(minors))) {
		tools = append(tools, "kubernetes-"+minor)
	}
	return r.provide(ctx, tools...)
}

// provide installs the tools of hack/tools.sh that are missing.
func (r repository) provide(ctx context.Context, tools ...string) error {
	return r.runLocked(ctx, "install", r.path("hack/tools.sh"), tools...)
}

// buildServer builds fleetlens, with the race detector if this program has it. The path is a lasting one, so an
// unchanged server is not linked again. All test packages share a path, and every other program has its own.
func (r repository) buildServer(ctx context.Context) (string, error) {
	args, owner := []string{"build"}, filepath.Base(os.Args[0])
	if testing.Testing() {
		owner = "tests"
	}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args, owner = append(args, "-race"), owner+"-race"
	}
	binary := r.path(".tools/build/" + owner + "/fleetlens")
	return binary, r.runLocked(ctx, owner, "go", append(args, "-o", binary, "./cmd/fleetlens")...)
}

// runLocked runs a program that writes below .tools, once no other process holds the named lock. go test runs
// packages side by side, and they all want the same tools and the same server.
func (r repository) runLocked(ctx context.Context, lock, program string, args ...string) error {
	if err := os.MkdirAll(r.path(".tools"), 0o755); err != nil {
		return err
	}
	file, err := os.Create(r.path(".tools/" + lock + ".lock"))
	if err != nil {
		return err
	}
	defer file.Close() // releases the lock
	// Installing or building from a cold cache can take many minutes.
	err = Wait(ctx, time.Hour, func(context.Context) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) })
	if err != nil {
		return fmt.Errorf("locking %s: %w", file.Name(), err)
	}
	return r.run(ctx, program, args...)
}

func (r repository) run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = string(r), os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
