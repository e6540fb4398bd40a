package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"fleetlens.io/fleetlens/test/harness"
)

// Laptop is a user's home folder, with a kubeconfig and kubectl.
type Laptop struct {
	t                    *testing.T
	Home, Binary, Source string
	// namespace is in every member, and holds the ConfigMap in-MEMBER.
	Namespace string
}

// NewLaptop returns a Laptop whose kubeconfig has these contexts.
func NewLaptop(t *testing.T, contexts map[string]*rest.Config) *Laptop {
	binary, err := fleet.Server.Binary(t.Context())
	harness.Must(t, err)
	l := &Laptop{t: t, Home: t.TempDir(), Binary: binary, Namespace: fleet.NewNamespace(t)}
	l.Source = filepath.Join(l.Home, ".kube", "config")
	harness.Must(t, harness.WriteKubeconfig(l.Source, "", contexts))
	for _, m := range fleet.Members {
		harness.Must(t, m.Apply(t.Context(), fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: in-%s, namespace: %s}}", m.Name, l.Namespace)))
	}
	return l
}

// Contexts returns an administrator's context for each member, under its name.
func Contexts(names ...string) map[string]*rest.Config {
	contexts := map[string]*rest.Config{}
	for _, name := range names {
		contexts[name] = rest.CopyConfig(fleet.Member(name).Config)
	}
	return contexts
}

// Edit changes the user's kubeconfig.
func (l *Laptop) Edit(change func(*clientcmdapi.Config)) {
	config, err := clientcmd.LoadFromFile(l.Source)
	harness.Must(l.t, err)
	change(config)
	harness.Must(l.t, clientcmd.WriteToFile(*config, l.Source))
}

// Write puts an executable file in the home folder, and returns its path.
func (l *Laptop) Write(name, content string) string {
	path := filepath.Join(l.Home, name)
	// A child that another test forks while the file is open would make it too busy to be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	harness.Must(l.t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

// Process is a program that a laptop runs.
type Process struct {
	*exec.Cmd
	t           *testing.T
	Out, stderr harness.Output
}

// Start runs a program in the home folder, until it exits or the test ends.
func (l *Laptop) Start(env []string, program string, args ...string) *Process {
	ctx, cancel := context.WithTimeout(context.Background(), 3*harness.Timeout)
	p := &Process{Cmd: exec.CommandContext(ctx, program, args...), t: l.t}
	p.Dir, p.Stdout, p.Stderr, p.SysProcAttr = l.Home, &p.Out, &p.stderr, &syscall.SysProcAttr{Setpgid: true}
	p.Cancel = func() error { return syscall.Kill(-p.Process.Pid, syscall.SIGKILL) }
	p.Env = append([]string{
		"HOME=" + l.Home, "TMPDIR=" + l.Home, "GORACE=atexit_sleep_ms=0",
		"PATH=" + strings.Join([]string{l.Home, filepath.Dir(admin.Kubectl("all").Program()), os.Getenv("PATH")}, ":"),
	}, env...)
	harness.Must(l.t, p.Start())
	l.t.Cleanup(func() {
		defer cancel()
		if p.ProcessState == nil {
			_ = p.Cancel()
			p.ExitCode()
		}
		if strings.Contains(p.stderr.String(), "DATA RACE") || l.t.Failed() && program == l.Binary {
			l.t.Errorf("%s printed:\n%s", p, p.Printed())
		}
	})
	return p
}

// raceBanner is what component-base logs at the start of a binary that was built with the race detector.
var raceBanner = regexp.MustCompile(`(?m)^I.* Data race detection enabled\n`)

// Errors returns the standard error so far, without the race detector's banner.
func (p *Process) Errors() string { return raceBanner.ReplaceAllString(p.stderr.String(), "") }

// Printed returns the standard output so far, followed by Errors.
func (p *Process) Printed() string { return p.Out.String() + p.Errors() }

// ExitCode waits for the program to end.
func (p *Process) ExitCode() int {
	_ = p.Wait()
	return p.ProcessState.ExitCode()
}

// WaitFor waits until the program has printed each text.
func (p *Process) WaitFor(texts ...string) {
	p.t.Helper()
	harness.Eventually(p.t, func(context.Context) error { return Lacks(p.Printed(), texts...) })
}

// Lacks returns an error if the output lacks one of the texts.
func Lacks(output string, texts ...string) error {
	for _, text := range texts {
		if !strings.Contains(output, text) {
			return fmt.Errorf("%q is not in:\n%s", text, output)
		}
	}
	return nil
}

// Run runs fleetlens to its end, and checks its exit code and what it printed.
func (l *Laptop) Run(code int, args []string, texts ...string) *Process {
	l.t.Helper()
	p := l.Start(nil, l.Binary, args...)
	if got := p.ExitCode(); got != code {
		l.t.Fatalf("%s: exit code %d, want %d", p, got, code)
	}
	harness.Must(l.t, Lacks(p.Printed(), texts...))
	return p
}

// Serve starts fleetlens local, and waits until it serves.
func (l *Laptop) Serve(env []string, flags ...string) *Process {
	p := l.Start(env, l.Binary, append([]string{"local"}, flags...)...)
	p.WaitFor("Serving the fleet")
	return p
}

// Written returns the path of the kubeconfig that fleetlens local writes.
func (l *Laptop) Written() string { return filepath.Join(l.Home, ".kube", "fleetlens") }

// Kubectl runs kubectl with the kubeconfig that a serving local wrote.
func (l *Laptop) Kubectl(args ...string) harness.Result {
	p := l.Start([]string{"KUBECONFIG=" + l.Written()}, admin.Kubectl("all").Program(), args...)
	code := p.ExitCode()
	return harness.Result{Args: args, Code: code, Stdout: p.Out.String(), Stderr: p.stderr.String()}
}

// Config returns a context of the kubeconfig that a serving local wrote.
func (l *Laptop) Config(name string) *rest.Config {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: l.Written()},
		&clientcmd.ConfigOverrides{CurrentContext: name}).ClientConfig()
	harness.Must(l.t, err)
	return config
}

// WaitForObjects waits until a context lists just these of the laptop's ConfigMaps, each as name@cluster.
func (l *Laptop) WaitForObjects(scope string, want ...string) (last harness.Result) {
	l.t.Helper()
	harness.Eventually(l.t, func(context.Context) error {
		last = l.Kubectl("--context", scope, "-n", l.Namespace, "get", "configmaps", "-o",
			`jsonpath={range .items[*]}{.metadata.name}@{.metadata.annotations.fleetlens\.io/cluster} {end}`)
		if last.Code != 0 || !slices.Equal(strings.Fields(last.Stdout), want) {
			return fmt.Errorf("want %q: %s", want, last)
		}
		return nil
	})
	return last
}
