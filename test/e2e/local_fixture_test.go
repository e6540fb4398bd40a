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

// laptop is a user's home folder, with a kubeconfig and kubectl.
type laptop struct {
	t                    *testing.T
	home, binary, source string
	// namespace is in every member, and holds the ConfigMap in-MEMBER.
	namespace string
}

func newLaptop(t *testing.T, contexts map[string]*rest.Config) *laptop {
	binary, err := fleet.Server.Binary(t.Context())
	harness.Must(t, err)
	l := &laptop{t: t, home: t.TempDir(), binary: binary, namespace: fleet.NewNamespace(t)}
	l.source = filepath.Join(l.home, ".kube", "config")
	harness.Must(t, harness.WriteKubeconfig(l.source, "", contexts))
	for _, m := range fleet.Members {
		harness.Must(t, m.Apply(t.Context(), fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: in-%s, namespace: %s}}", m.Name, l.namespace)))
	}
	return l
}

// localContexts returns an administrator's context for each member, under its name.
func localContexts(names ...string) map[string]*rest.Config {
	contexts := map[string]*rest.Config{}
	for _, name := range names {
		contexts[name] = rest.CopyConfig(fleet.Member(name).Config)
	}
	return contexts
}

func (l *laptop) edit(change func(*clientcmdapi.Config)) {
	config, err := clientcmd.LoadFromFile(l.source)
	harness.Must(l.t, err)
	change(config)
	harness.Must(l.t, clientcmd.WriteToFile(*config, l.source))
}

func (l *laptop) write(name, content string) string {
	path := filepath.Join(l.home, name)
	// A child that another test forks while the file is open would make it too busy to be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	harness.Must(l.t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

// localProcess is a program that a laptop runs.
type localProcess struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr harness.Output
}

func (l *laptop) start(env []string, program string, args ...string) *localProcess {
	ctx, cancel := context.WithTimeout(context.Background(), 3*harness.Timeout)
	p := &localProcess{Cmd: exec.CommandContext(ctx, program, args...), t: l.t}
	p.Dir, p.Stdout, p.Stderr, p.SysProcAttr = l.home, &p.stdout, &p.stderr, &syscall.SysProcAttr{Setpgid: true}
	p.Cancel = func() error { return syscall.Kill(-p.Process.Pid, syscall.SIGKILL) }
	p.Env = append([]string{
		"HOME=" + l.home, "TMPDIR=" + l.home, "GORACE=atexit_sleep_ms=0",
		"PATH=" + strings.Join([]string{l.home, filepath.Dir(admin.Kubectl("all").Program()), os.Getenv("PATH")}, ":"),
	}, env...)
	harness.Must(l.t, p.Start())
	l.t.Cleanup(func() {
		defer cancel()
		if p.ProcessState == nil {
			_ = p.Cancel()
			p.exitCode()
		}
		if strings.Contains(p.stderr.String(), "DATA RACE") || l.t.Failed() && program == l.binary {
			l.t.Errorf("%s printed:\n%s", p, p.output())
		}
	})
	return p
}

// raceBanner is what component-base logs at the start of a binary that was built with the race detector.
var raceBanner = regexp.MustCompile(`(?m)^I.* Data race detection enabled\n`)

func (p *localProcess) errors() string { return raceBanner.ReplaceAllString(p.stderr.String(), "") }
func (p *localProcess) output() string { return p.stdout.String() + p.errors() }

func (p *localProcess) exitCode() int {
	_ = p.Wait()
	return p.ProcessState.ExitCode()
}

func (p *localProcess) waitFor(texts ...string) {
	p.t.Helper()
	harness.Eventually(p.t, func(context.Context) error { return localLacks(p.output(), texts...) })
}

func localLacks(output string, texts ...string) error {
	for _, text := range texts {
		if !strings.Contains(output, text) {
			return fmt.Errorf("%q is not in:\n%s", text, output)
		}
	}
	return nil
}

// run runs fleetlens to its end, and checks its exit code and what it printed.
func (l *laptop) run(code int, args []string, texts ...string) *localProcess {
	l.t.Helper()
	p := l.start(nil, l.binary, args...)
	if got := p.exitCode(); got != code {
		l.t.Fatalf("%s: exit code %d, want %d", p, got, code)
	}
	harness.Must(l.t, localLacks(p.output(), texts...))
	return p
}

func (l *laptop) serve(env []string, flags ...string) *localProcess {
	p := l.start(env, l.binary, append([]string{"local"}, flags...)...)
	p.waitFor("Serving the fleet")
	return p
}

func (l *laptop) written() string { return filepath.Join(l.home, ".kube", "fleetlens") }

// kubectl runs kubectl with the kubeconfig that a serving local wrote.
func (l *laptop) kubectl(args ...string) harness.Result {
	p := l.start([]string{"KUBECONFIG=" + l.written()}, admin.Kubectl("all").Program(), args...)
	code := p.exitCode()
	return harness.Result{Args: args, Code: code, Stdout: p.stdout.String(), Stderr: p.stderr.String()}
}

// config returns a context of the kubeconfig that a serving local wrote.
func (l *laptop) config(name string) *rest.Config {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: l.written()},
		&clientcmd.ConfigOverrides{CurrentContext: name}).ClientConfig()
	harness.Must(l.t, err)
	return config
}

// waitForObjects waits until a context lists just these of the laptop's ConfigMaps, each as name@cluster.
func (l *laptop) waitForObjects(scope string, want ...string) (last harness.Result) {
	l.t.Helper()
	harness.Eventually(l.t, func(context.Context) error {
		last = l.kubectl("--context", scope, "-n", l.namespace, "get", "configmaps", "-o",
			`jsonpath={range .items[*]}{.metadata.name}@{.metadata.annotations.fleetlens\.io/cluster} {end}`)
		if last.Code != 0 || !slices.Equal(strings.Fields(last.Stdout), want) {
			return fmt.Errorf("want %q: %s", want, last)
		}
		return nil
	})
	return last
}
