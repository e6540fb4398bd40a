package harness

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// Kubectl runs the real kubectl against one server, with a discovery cache that no other Kubectl shares.
type Kubectl struct {
	program string
	home    func() (string, error)
	args    []string
	env     []string
	stdin   string
}

// Kubectl runs kubectl with the server and the credentials of a config.
func (f *Fleet) Kubectl(config *rest.Config) *Kubectl {
	return &Kubectl{
		program: f.repo.kubernetes(f.options.KubectlVersion, "kubectl"),
		home: sync.OnceValues(func() (string, error) {
			home, err := f.tempDir("kubectl")
			if err != nil {
				return "", err
			}
			return home, WriteKubeconfig(filepath.Join(home, "config"), "default", map[string]*rest.Config{"default": config})
		}),
	}
}

// Program returns the path of kubectl.
func (k *Kubectl) Program() string {
	return k.program
}

// Kubeconfig returns the path of the kubeconfig in use.
func (k *Kubectl) Kubeconfig() (string, error) {
	home, err := k.home()
	return filepath.Join(home, "config"), err
}

// In returns a copy that works in a namespace.
func (k *Kubectl) In(namespace string) *Kubectl {
	c := *k
	c.args = []string{"--namespace=" + namespace}
	return &c
}

// WithStdin returns a copy whose Run has this input.
func (k *Kubectl) WithStdin(stdin string) *Kubectl {
	c := *k
	c.stdin = stdin
	return &c
}

// WithEnv returns a copy with further NAME=value variables, such as KUBE_EDITOR.
func (k *Kubectl) WithEnv(env ...string) *Kubectl {
	c := *k
	c.env = slices.Concat(k.env, env)
	return &c
}

// Result is how a run of kubectl ended.
type Result struct {
	Args           []string
	Stdout, Stderr string
	// Code is the exit code, or -1 if kubectl could not start or was killed.
	Code int
}

func (r Result) String() string {
	return fmt.Sprintf("kubectl %s: exit code %d\n%s%s", strings.Join(r.Args, " "), r.Code, r.Stdout, r.Stderr)
}

// Err is nil if kubectl succeeded.
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	return fmt.Errorf("%s", r)
}

// Run runs kubectl to its end. It is killed after two minutes, so that a hang fails one test and not the suite.
func (k *Kubectl) Run(ctx context.Context, args ...string) Result {
	ctx, cancel := context.WithTimeout(ctx, 2*Timeout)
	defer cancel()
	command, err := k.Start(ctx, args...)
	if err != nil {
		return Result{Args: args, Stderr: err.Error(), Code: -1}
	}
	_, _ = io.WriteString(command.Stdin, k.stdin) // kubectl need not read it
	command.Stdin.Close()
	return command.Wait()
}

// Must returns kubectl's output, and ends the test if it fails. It works in a test's cleanup too.
func (k *Kubectl) Must(t testing.TB, args ...string) string {
	t.Helper()
	result := k.Run(context.WithoutCancel(t.Context()), args...)
	Must(t, result.Err())
	return result.Stdout
}

// Command is a kubectl that runs in the background.
type Command struct {
	Stdin          io.WriteCloser
	Stdout, Stderr Output

	args    []string
	process *process
}

// Start runs kubectl until it ends, is stopped or the context ends: for get -w, logs -f and port-forward.
func (k *Kubectl) Start(ctx context.Context, args ...string) (*Command, error) {
	kubeconfig, err := k.Kubeconfig()
	if err != nil {
		return nil, err
	}
	c := &Command{args: slices.Concat(k.args, args)}
	cmd := exec.CommandContext(ctx, k.program, c.args...)
	cmd.Env = append(environment("KUBECONFIG="+kubeconfig, "HOME="+filepath.Dir(kubeconfig)), k.env...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &c.Stdout, &c.Stderr, 5*time.Second
	if c.Stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if c.process, err = startProcess(cmd); err != nil {
		return nil, err
	}
	return c, nil
}

// Running says whether kubectl has yet to end.
func (c *Command) Running() bool {
	return !c.process.exited()
}

// Wait waits for kubectl to end.
func (c *Command) Wait() Result {
	<-c.process.done
	return Result{Args: c.args, Stdout: c.Stdout.String(), Stderr: c.Stderr.String(), Code: c.process.cmd.ProcessState.ExitCode()}
}

// Stop kills kubectl.
func (c *Command) Stop() Result {
	c.process.kill()
	return c.Wait()
}

// WaitFor waits until kubectl has printed some text, and returns all of its standard output so far.
func (c *Command) WaitFor(ctx context.Context, text string) (string, error) {
	err := Wait(ctx, Timeout, func(context.Context) error {
		if !c.Running() || strings.Contains(c.Stdout.String(), text) {
			return nil
		}
		return fmt.Errorf("kubectl %s has not printed %q:\n%s%s", strings.Join(c.args, " "), text, &c.Stdout, &c.Stderr)
	})
	stdout := c.Stdout.String()
	if err == nil && !strings.Contains(stdout, text) {
		err = fmt.Errorf("ended without printing %q: %s", text, c.Wait())
	}
	return stdout, err
}

// Output is text that can be read while it is being written.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *Output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
