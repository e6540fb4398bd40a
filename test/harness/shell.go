package harness

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"k8s.io/client-go/rest"
)

// Shell runs programs as someone with a kubeconfig and a home of their own.
type Shell struct {
	Kubeconfig string

	t     testing.TB
	fleet *Fleet
	stdin io.Reader
}

// NewShell returns a shell whose current context is "host".
func (f *Fleet) NewShell(t testing.TB, contexts map[string]*rest.Config) *Shell {
	t.Helper()
	s := &Shell{Kubeconfig: filepath.Join(t.TempDir(), "config"), t: t, fleet: f}
	Must(t, WriteKubeconfig(s.Kubeconfig, "host", contexts))
	return s
}

// Outcome is how a program ended.
type Outcome struct {
	Stdout, Stderr string

	t       testing.TB
	command string
	err     error
}

// Fleetlens runs the real binary. The line is split at spaces.
func (s *Shell) Fleetlens(format string, args ...any) Outcome {
	binary, err := s.fleet.Server.Binary(s.t.Context())
	Must(s.t, err)
	return s.run(binary, fmt.Sprintf(format, args...))
}

// Answer is Fleetlens with a terminal as its input, on which a reply has been typed.
func (s *Shell) Answer(reply, format string, args ...any) Outcome {
	keyboard, terminal, err := pty.Open()
	Must(s.t, err)
	defer keyboard.Close()
	defer terminal.Close()
	_, err = keyboard.WriteString(reply + "\n")
	Must(s.t, err)
	atTerminal := *s
	atTerminal.stdin = terminal
	return atTerminal.Fleetlens(format, args...)
}

// Kubectl runs the real kubectl.
func (s *Shell) Kubectl(format string, args ...any) Outcome {
	return s.run(s.fleet.repo.kubernetes(s.fleet.options.KubectlVersion, "kubectl"), fmt.Sprintf(format, args...))
}

// Helm runs the real Helm.
func (s *Shell) Helm(format string, args ...any) Outcome {
	Must(s.t, s.fleet.repo.provide(s.t.Context(), "helm"))
	return s.run(s.fleet.repo.path(".tools/bin/helm"), fmt.Sprintf(format, args...))
}

// Stern runs the real stern.
func (s *Shell) Stern(format string, args ...any) Outcome {
	Must(s.t, s.fleet.repo.provide(s.t.Context(), "stern"))
	return s.run(s.fleet.repo.path(".tools/bin/stern"), fmt.Sprintf(format, args...))
}

// run works in the root of the repository.
func (s *Shell) run(program, line string) Outcome {
	ctx, cancel := context.WithTimeout(context.Background(), 2*Timeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, strings.Fields(line)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = string(s.fleet.repo), s.stdin, &stdout, &stderr
	// With the race detector, a program otherwise sleeps for a second before it exits.
	cmd.Env = environment("KUBECONFIG="+s.Kubeconfig, "HOME="+filepath.Dir(s.Kubeconfig), "GORACE=atexit_sleep_ms=0")
	err := cmd.Run()
	if crash.MatchString(stderr.String()) {
		s.t.Errorf("%s crashed:\n%s", cmd, &stderr)
	}
	return Outcome{Stdout: stdout.String(), Stderr: stderr.String(), t: s.t, command: filepath.Base(program) + " " + line, err: err}
}

// Check returns an error unless the program succeeded, or failed, as wanted, and printed each text. Runs of white
// space count as one space.
func (o Outcome) Check(success bool, texts ...string) error {
	if (o.err == nil) != success {
		return fmt.Errorf("%s ended with %s:\n%s%s", o.command, fmt.Sprint(o.err), o.Stdout, o.Stderr)
	}
	output := strings.Join(strings.Fields(o.Stdout+o.Stderr), " ")
	for _, text := range texts {
		if !strings.Contains(output, text) {
			return fmt.Errorf("%s did not print %q:\n%s%s", o.command, text, o.Stdout, o.Stderr)
		}
	}
	return nil
}

// Succeeds ends the test unless the program succeeded and printed each text. It returns the standard output.
func (o Outcome) Succeeds(texts ...string) string {
	o.t.Helper()
	Must(o.t, o.Check(true, texts...))
	return o.Stdout
}

// Fails ends the test unless the program failed and printed each text.
func (o Outcome) Fails(texts ...string) {
	o.t.Helper()
	Must(o.t, o.Check(false, texts...))
}

// Eventually runs a program until it passes Check, and ends the test if it never does.
func (s *Shell) Eventually(run func() Outcome, success bool, texts ...string) {
	s.t.Helper()
	Eventually(s.t, func(context.Context) error { return run().Check(success, texts...) })
}
