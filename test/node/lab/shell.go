package lab

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"fleetlens.io/fleetlens/test/harness"
)

// Timeout is how long a script may run, and how long the helpers wait for something to come true.
const Timeout = 3 * time.Minute

// Kubeconfig returns the path of the shell's kubeconfig.
func (l *Lab) Kubeconfig() string {
	return filepath.Join(l.Dir, "home", "kubeconfig")
}

// command runs a script in bash, which stops at the first failure. It has kubectl, helm, fleetlens and $IMAGE.
func (l *Lab) command(ctx context.Context, script string) *exec.Cmd {
	tools := filepath.Join(l.Repository, ".tools")
	path := []string{filepath.Join(l.Dir, "bin"), filepath.Join(tools, "kubernetes-"+harness.DefaultKubernetes), filepath.Join(tools, "bin"), os.Getenv("PATH")}
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = filepath.Join(l.Dir, "home")
	cmd.Env = []string{"PATH=" + strings.Join(path, ":"), "HOME=" + cmd.Dir, "KUBECONFIG=" + l.Kubeconfig(), "IMAGE=" + Image, "LAB_CGROUPS=" + os.Getenv("LAB_CGROUPS")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// Run runs a script to its end, and returns its standard output. The error has all that it printed.
func (l *Lab) Run(ctx context.Context, format string, args ...any) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	script := fmt.Sprintf(format, args...)
	var stdout, stderr strings.Builder
	cmd := l.command(ctx, script)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", strings.TrimSpace(script), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// Must is Run, and ends the test if the script fails. It works in a test's cleanup too.
func (l *Lab) Must(t testing.TB, format string, args ...any) string {
	t.Helper()
	stdout, err := l.Run(context.WithoutCancel(t.Context()), format, args...)
	harness.Must(t, err)
	return stdout
}

// Await runs a script until it succeeds and its standard output has some text, and returns that output.
func (l *Lab) Await(t testing.TB, text, format string, args ...any) (stdout string) {
	t.Helper()
	harness.EventuallyWithin(t, Timeout, func(ctx context.Context) (err error) {
		if stdout, err = l.Run(ctx, format, args...); err == nil && !strings.Contains(stdout, text) {
			err = fmt.Errorf("%s did not print %q:\n%s", fmt.Sprintf(format, args...), text, stdout)
		}
		if err != nil {
			time.Sleep(300 * time.Millisecond) // programs that start without a pause would starve the clusters
		}
		return err
	})
	return stdout
}

// Context is a context of the shell's kubeconfig. Its methods take the rest of a command line, as bash reads it.
type Context struct {
	Name string

	lab *Lab
}

// Kubectl returns kubectl's output, and ends the test if it fails.
func (c Context) Kubectl(t testing.TB, format string, args ...any) string {
	t.Helper()
	return c.lab.Must(t, "kubectl --context %s %s", c.Name, fmt.Sprintf(format, args...))
}

// Fleetlens returns the output of fleetlens, and ends the test if it fails.
func (c Context) Fleetlens(t testing.TB, format string, args ...any) string {
	t.Helper()
	return c.lab.Must(t, "fleetlens %s --context %s", fmt.Sprintf(format, args...), c.Name)
}

// Await runs kubectl until it succeeds and prints some text, and returns its output.
func (c Context) Await(t testing.TB, text, format string, args ...any) string {
	t.Helper()
	return c.lab.Await(t, text, "kubectl --context %s %s", c.Name, fmt.Sprintf(format, args...))
}

// LoadConfig returns the context as client-go takes it, with no client-side rate limit and no logging of warnings.
func (c Context) LoadConfig(t testing.TB) *rest.Config {
	t.Helper()
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: c.lab.Kubeconfig()}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.Name}).ClientConfig()
	harness.Must(t, err)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	return config
}

// Apply applies YAML documents in a namespace.
func (c Context) Apply(t testing.TB, namespace, manifests string) {
	t.Helper()
	c.Kubectl(t, "-n %s apply -f - <<'MANIFESTS'\n%s\nMANIFESTS", namespace, manifests)
}

// Background is a script that runs beside the test, and ends with it at the latest.
type Background struct {
	Stdin          io.WriteCloser
	Stdout, Stderr harness.Output

	t      testing.TB
	script string
	done   chan struct{}
	err    error // set before done is closed
}

// Start runs a script in the background: for logs -f, attach and port-forward.
func (l *Lab) Start(t testing.TB, format string, args ...any) *Background {
	t.Helper()
	b := &Background{t: t, script: fmt.Sprintf(format, args...), done: make(chan struct{})}
	cmd := l.command(t.Context(), b.script)
	cmd.Stdout, cmd.Stderr = &b.Stdout, &b.Stderr
	var err error
	b.Stdin, err = cmd.StdinPipe()
	harness.Must(t, err)
	harness.Must(t, cmd.Start())
	go func() {
		defer close(b.done)
		b.err = cmd.Wait()
	}()
	t.Cleanup(func() { <-b.done })
	return b
}

// Await waits until the script has printed some text, and returns all of its standard output so far.
func (b *Background) Await(text string) string {
	b.t.Helper()
	ctx, cancel := context.WithCancelCause(b.t.Context())
	defer cancel(nil)
	harness.Must(b.t, harness.Wait(ctx, Timeout, func(context.Context) error {
		select {
		case <-b.done:
			cancel(fmt.Errorf("it ended with %s", fmt.Sprint(b.err)))
		default:
		}
		if !strings.Contains(b.Stdout.String(), text) {
			return fmt.Errorf("%s has not printed %q:\n%s%s", b.script, text, &b.Stdout, &b.Stderr)
		}
		return nil
	}))
	return b.Stdout.String()
}

// Wait returns how the script ended, and ends the test if it does not.
func (b *Background) Wait() error {
	b.t.Helper()
	select {
	case <-b.done:
	case <-time.After(Timeout):
		b.t.Fatalf("%s has not ended:\n%s%s", b.script, &b.Stdout, &b.Stderr)
	}
	return b.err
}
