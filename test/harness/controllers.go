package harness

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

// RunControllers runs the real kube-scheduler against the cluster, and kube-controller-manager with the named
// controllers, until the test ends. They serve no port, so it does not wait for them.
//
// It never gives up on a Node for want of a Lease, so a slow machine cannot change a Node's conditions.
func (c *Cluster) RunControllers(t testing.TB, controllers ...string) {
	t.Helper()
	Must(t, c.fleet.repo.provide(t.Context(), "controllers"))
	running, err := c.startControllers(t.Context(), controllers)
	Must(t, err)
	t.Cleanup(func() {
		if err := running.check(); err != nil {
			t.Error(err)
		}
		running.kill()
	})
}

// controlPlane is a cluster's kube-scheduler and kube-controller-manager.
type controlPlane []*process

func (c *Cluster) startControllers(ctx context.Context, controllers []string) (controlPlane, error) {
	kubeconfig := filepath.Join(c.dir, "controllers.kubeconfig")
	if err := WriteKubeconfig(kubeconfig, c.Name, map[string]*rest.Config{c.Name: c.Config}); err != nil {
		return nil, err
	}
	var running controlPlane
	for program, flags := range map[string][]string{
		"kube-scheduler": nil,
		"kube-controller-manager": {
			"--controllers=" + strings.Join(controllers, ","),
			"--node-monitor-period=500ms", "--node-monitor-grace-period=1h", "--node-eviction-rate=100",
		},
	} {
		flags = append(flags, "--kubeconfig="+kubeconfig, "--leader-elect=false", "--kube-api-qps=200", "--secure-port=0")
		cmd := exec.Command(c.fleet.repo.path(".tools/bin/"+program), flags...)
		p, err := startDaemon(ctx, filepath.Join(c.dir, program+".log"), cmd, func(context.Context) error { return nil })
		if err != nil {
			running.kill()
			return nil, err
		}
		running = append(running, p)
	}
	return running, nil
}

// check fails if one of the programs has ended.
func (c controlPlane) check() error {
	var err error
	for _, p := range c {
		if p.exited() {
			err = errors.Join(err, fmt.Errorf("%s ended by itself\n%s", filepath.Base(p.cmd.Path), p.logTail()))
		}
	}
	return err
}

func (c controlPlane) kill() {
	for _, p := range c {
		p.kill()
	}
}
