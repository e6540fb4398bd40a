package harness

import (
	"context"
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
	repo := c.fleet.repo
	Must(t, repo.provide(t.Context(), "controllers"))
	kubeconfig := filepath.Join(c.dir, "controllers.kubeconfig")
	Must(t, WriteKubeconfig(kubeconfig, c.Name, map[string]*rest.Config{c.Name: c.Config}))
	for program, flags := range map[string][]string{
		"kube-scheduler": nil,
		"kube-controller-manager": {
			"--controllers=" + strings.Join(controllers, ","),
			"--node-monitor-period=500ms", "--node-monitor-grace-period=1h", "--node-eviction-rate=100",
		},
	} {
		cmd := exec.Command(repo.path(".tools/bin/"+program), append(flags, "--kubeconfig="+kubeconfig, "--leader-elect=false", "--kube-api-qps=200", "--secure-port=0")...)
		p, err := startDaemon(t.Context(), filepath.Join(c.dir, program+".log"), cmd, func(context.Context) error { return nil })
		Must(t, err)
		t.Cleanup(func() {
			if p.exited() {
				t.Errorf("%s ended by itself\n%s", program, p.logTail())
			}
			p.kill()
		})
	}
}
