package harness

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/creack/pty"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	utilexec "k8s.io/utils/exec"
)

// streamIdleTimeout is a real kubelet's default.
const streamIdleTimeout = 4 * time.Hour

func (s *sandbox) serveExec(w http.ResponseWriter, r *http.Request) {
	options, err := remotecommand.NewOptions(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	remotecommand.ServeExec(w, r, s, s.name.Name, "", r.PathValue("container"), r.URL.Query()["command"],
		options, streamIdleTimeout, Timeout, remotecommand.SupportedStreamingProtocols)
}

func (s *sandbox) serveAttach(w http.ResponseWriter, r *http.Request) {
	options, err := remotecommand.NewOptions(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	remotecommand.ServeAttach(w, r, s, s.name.Name, "", r.PathValue("container"),
		options, streamIdleTimeout, Timeout, remotecommand.SupportedStreamingProtocols)
}

// AttachContainer implements remotecommand.Attacher. With stdin the container is a shell; without, it prints what
// is added to its log.
func (s *sandbox) AttachContainer(ctx context.Context, _, _, container string, stdin io.Reader, stdout, stderr io.WriteCloser,
	tty bool, resize <-chan remotecommand.TerminalSize,
) error {
	if stdin != nil {
		return s.ExecInContainer(ctx, "", "", container, []string{"sh"}, stdin, stdout, stderr, tty, resize, 0)
	}
	if stdout == nil {
		return errors.New("attach needs stdin or stdout")
	}
	ctx, cancel := s.bound(ctx)
	defer cancel()
	return s.log(container).writeTo(ctx, stdout, logQuery{follow: true, tail: 0}, func() {})
}

// ExecInContainer implements remotecommand.Executor. The command runs on this machine with no isolation, in a folder
// of the pod's own: relative paths stay in the pod, and absolute ones do not.
func (s *sandbox) ExecInContainer(ctx context.Context, _, _, container string, command []string, stdin io.Reader,
	stdout, stderr io.WriteCloser, tty bool, resize <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	dir, err := s.dir()
	if err != nil {
		return err
	}
	ctx, cancel := s.bound(ctx)
	defer cancel()

	// The shell looks the command up in the pod's PATH, where os/exec would use the harness's.
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `exec "$@"`, "sh"}, command...)...)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + s.kubelet.binDir() + ":" + os.Getenv("PATH"),
		"HOME=" + dir,
		"TERM=xterm",
		"PS1=" + s.name.Name + " $ ",
		"HOSTNAME=" + s.name.Name,
		"POD_NAMESPACE=" + s.name.Namespace,
		"CONTAINER=" + container,
		"MEMBER=" + s.kubelet.cluster.Name,
	}
	// In a session of its own, the command can be killed together with its children.
	cmd.SysProcAttr = childAttributes()
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Setsid = false, true
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	if tty {
		err = runInTerminal(cmd, stdin, stdout, resize)
	} else {
		err = runWithPipes(cmd, stdin, stdout, stderr)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code := exit.ExitCode()
		if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			code = 128 + int(status.Signal())
		}
		return utilexec.CodeExitError{Err: err, Code: code}
	}
	return err
}

func runWithPipes(cmd *exec.Cmd, stdin io.Reader, stdout, stderr io.Writer) error {
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if stdin != nil {
		// With cmd.Stdin, Wait would also wait for the client to close its side.
		pipe, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		go func() {
			defer pipe.Close()
			_, _ = io.Copy(pipe, stdin)
		}()
	}
	p, err := startProcess(cmd)
	if err != nil {
		return err
	}
	<-p.done
	return p.err
}

func runInTerminal(cmd *exec.Cmd, stdin io.Reader, stdout io.Writer, resize <-chan remotecommand.TerminalSize) error {
	terminal, inside, err := pty.Open()
	if err != nil {
		return err
	}
	defer terminal.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inside, inside, inside
	cmd.SysProcAttr.Setctty = true
	p, err := startProcess(cmd)
	inside.Close()
	if err != nil {
		return err
	}

	if stdin != nil {
		go func() {
			_, _ = io.Copy(terminal, stdin)
			_, _ = terminal.Write([]byte{4}) // Ctrl-D, so that a shell ends when its client has gone
		}()
	}
	if stdout == nil {
		stdout = io.Discard
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		_, _ = io.Copy(stdout, terminal)
		_, _ = io.Copy(io.Discard, terminal) // if the client has gone, the command must not block on its output
	}()
	for {
		select {
		case size, ok := <-resize:
			if !ok {
				resize = nil
				continue
			}
			_ = pty.Setsize(terminal, &pty.Winsize{Rows: size.Height, Cols: size.Width})
		case <-drained:
			<-p.done
			return p.err
		}
	}
}
