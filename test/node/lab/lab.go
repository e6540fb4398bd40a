// Package lab runs a host and a member, each a whole cluster on a real node: kubelet, containerd, kube-proxy and the
// control plane. It needs Linux and root. The tests run in namespaces of their own, with no route out, and leave the
// machine as it was.
package lab

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/harness"
)

// dirVariable names the lab's folder, and so tells a test binary that it already runs in the lab.
const dirVariable = "FLEETLENS_LAB"

// Lab is the two clusters, and an administrator's shell between them.
type Lab struct {
	// Host is the shell's current context, and Member has the name that the manual's examples use.
	Host, Member *Cluster
	// Fleet is the context fleet-all. It exists once a test has run fleetlens kubeconfig --merge.
	Fleet Context
	// Repository is the root of the checkout.
	Repository string
	// Dir has the logs, and is kept after a failure.
	Dir string
}

// Main is the TestMain of a package whose tests share a lab. It runs the test binary again inside, starts the clusters,
// calls prepare and runs the tests.
func Main(m *testing.M, prepare func(context.Context, *Lab) error) {
	flag.Parse()
	if harness.RunsNoTest() {
		os.Exit(m.Run())
	}
	root, err := harness.RepositoryRoot()
	if err == nil {
		l := &Lab{Repository: root, Dir: os.Getenv(dirVariable)}
		if l.Dir == "" {
			err = l.enter()
		} else {
			err = l.runSuite(m, prepare)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// enter fetches what needs the network, and replaces this process with one inside the lab. It returns only if it fails.
func (l *Lab) enter() (err error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("the tests on real nodes need Linux and root: see docs/development.md")
	}
	for _, program := range []string{"busybox", "conntrack", "containerd", "ctr", "ip", "iptables", "runc", "setpriv", "unshare", "/usr/lib/cni/bridge"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: docs/development.md lists the packages that a real node needs", err)
		}
	}
	fetch := exec.Command("bash", "-ec", `hack/tools.sh etcd kubernetes controllers helm node
		hack/update-ui.sh --install
		go mod download
		go -C hack/image mod download
		go -C hack/image build -o "$PWD/.tools/bin/registry" ./registry`)
	fetch.Dir, fetch.Stdout, fetch.Stderr = l.Repository, os.Stderr, os.Stderr
	if err := fetch.Run(); err != nil {
		return fmt.Errorf("providing the tools: %w", err)
	}
	// Not in TMPDIR, which may be too long for containerd's socket, or lie in a folder that the nodes cover.
	if l.Dir, err = os.MkdirTemp("/tmp", "fleetlens-lab-"); err != nil {
		return err
	}
	isolate := l.script("isolate.sh")
	return syscall.Exec(isolate, append([]string{isolate}, os.Args...), append(os.Environ(), dirVariable+"="+l.Dir))
}

// runSuite stops nothing, since the kernel ends every process of the lab with the first.
func (l *Lab) runSuite(m *testing.M, prepare func(context.Context, *Lab) error) error {
	ctx := context.Background()
	err := l.start(ctx)
	if err == nil {
		err = prepare(ctx, l)
	}
	if err == nil && m.Run() != 0 {
		err = errors.New("tests failed")
	}
	if err != nil {
		return fmt.Errorf("%w\nlogs are in %s", err, l.Dir)
	}
	return os.RemoveAll(l.Dir)
}

func (l *Lab) start(ctx context.Context) error {
	l.Host, l.Member, l.Fleet = l.newCluster("host", 1), l.newCluster("eu-1", 2), Context{Name: "fleet-all", lab: l}
	for _, folder := range []string{"bin", "home"} {
		if err := os.Mkdir(filepath.Join(l.Dir, folder), 0o700); err != nil {
			return err
		}
	}
	contexts := map[string]*rest.Config{l.Host.Name: l.Host.Config, l.Member.Name: l.Member.Config}
	if err := harness.WriteKubeconfig(l.Kubeconfig(), l.Host.Name, contexts); err != nil {
		return err
	}
	// The manual's commands name files in artifacts, and write others beside it.
	if _, err := l.Run(ctx, "ln -s %q . && cd .. && %q %s %s", filepath.Join(l.Repository, "artifacts"), l.script("busybox.sh"), Busybox, runtime.GOARCH); err != nil {
		return err
	}
	if err := l.startRouter(ctx); err != nil {
		return err
	}
	if err := l.startRegistry(ctx); err != nil {
		return err
	}
	var clusters errgroup.Group
	clusters.Go(func() error { return l.Host.start(ctx) })
	clusters.Go(func() error { return l.Member.start(ctx) })
	return clusters.Wait()
}

func (l *Lab) script(name string) string {
	return filepath.Join(l.Repository, "test/node/lab", name)
}

// daemon runs a script for as long as the lab lasts, until it passes a check. Its output goes to NAME.log.
func (l *Lab) daemon(ctx context.Context, name, script string, ready func(context.Context) error) error {
	log := filepath.Join(l.Dir, name+".log")
	cmd := l.command(context.WithoutCancel(ctx), fmt.Sprintf("exec >%q 2>&1\n%s", log, script))
	if err := cmd.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		err := cmd.Wait()
		output, _ := os.ReadFile(log) // it only adds to the message
		err = fmt.Errorf("%s ended: %w\n%s", name, err, strings.TrimSpace(string(output)))
		fmt.Fprintln(os.Stderr, err)
		cancel(err)
	}()
	return harness.Wait(ctx, Timeout, ready)
}
