package cli

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
)

func isK9s(program string) bool {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") == "k9s"
}

// runChild runs a command to its end, and returns its exit code as a shell would report it. Signals are the
// command's to act on: a shell outlives any number of Ctrl-Cs, and must not lose the fleet to one.
func runChild(streams genericiooptions.IOStreams, command []string, env ...string) error {
	child := exec.Command(command[0], command[1:]...)
	child.Stdin, child.Stdout, child.Stderr, child.Env = streams.In, streams.Out, streams.ErrOut, append(os.Environ(), env...)

	signals := make(chan os.Signal, 4)
	signal.Reset(os.Interrupt, syscall.SIGTERM) // takes them from main's handler, which exits at the second
	signal.Notify(signals, os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return &exitError{code: 126, cause: err}
	}
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	onTerminal := printers.IsTerminal(streams.In) || printers.IsTerminal(streams.Out) || printers.IsTerminal(streams.ErrOut)
	for {
		select {
		case received := <-signals:
			// A terminal sends its keys' signals to the command too, and many take a second one for "abort".
			if fromKey := received == os.Interrupt || received == syscall.SIGQUIT; !fromKey || !onTerminal {
				_ = child.Process.Signal(received)
			}
		case err := <-ended:
			var exit *exec.ExitError
			if !errors.As(err, &exit) {
				return err
			}
			if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return &exitError{code: 128 + int(status.Signal())}
			}
			return &exitError{code: exit.ExitCode()}
		}
	}
}
