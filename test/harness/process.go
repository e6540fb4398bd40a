package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// startTimeout is generous because servers with the race detector start side by side on small machines.
const startTimeout = 3 * time.Minute

// process is a child that does not outlive the harness.
type process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
	err  error // set before done is closed
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = childAttributes()
	}
	p := &process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal is sent when the thread that forked ends, so that thread is held.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// startDaemon runs a program with its output appended to a log, until it passes a check.
func startDaemon(ctx context.Context, log string, cmd *exec.Cmd, ready func(context.Context) error) (*process, error) {
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr, cmd.Env = file, file, environment(cmd.Env...)
	p, err := startProcess(cmd)
	if err != nil {
		return nil, err
	}
	p.log = log

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.done:
			cancel(fmt.Errorf("it ended with %s", cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := Wait(ctx, startTimeout, ready); err != nil {
		p.kill()
		return nil, fmt.Errorf("%s did not become ready: %w\n%s", filepath.Base(cmd.Path), err, p.logTail())
	}
	return p, nil
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.done
}

func (p *process) logTail() string {
	data, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(string(data), "\n")
	return p.log + " ends:\n" + strings.Join(lines[max(0, len(lines)-20):], "\n")
}

// environment is the harness's own, less what could lead a child away from loopback or to a real cluster.
func environment(extra ...string) []string {
	return append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "KUBE") || strings.HasPrefix(name, "ETCD_")
	}), extra...)
}
