package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Worker is the real `fleetlens index`.
type Worker struct {
	url     string
	process *process
	killed  bool
}

// workerKubeconfig gives the workers the least that they need, through the host's relay.
func (f *Fleet) workerKubeconfig(ctx context.Context) (string, error) {
	const name = "index-worker"
	path, h := filepath.Join(f.Dir, "workers", "kubeconfig"), f.Host
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	account, err := h.createAccount(ctx, name, Rule("list,watch", fleetv1alpha1.GroupName, "clusters,resourceregistries"), relayRule)
	if err != nil {
		return "", err
	}
	if _, err := h.Grant(ctx, account, Namespace, Rule("list,watch", "", "secrets"), Rule("list,create,update,delete", "coordination.k8s.io", "leases")); err != nil {
		return "", err
	}
	config := rest.CopyConfig(h.serverConfig)
	if config.BearerToken, err = h.token(ctx, name, nil); err != nil {
		return "", err
	}
	return path, WriteKubeconfig(path, "host", map[string]*rest.Config{"host": config})
}

// StartWorker runs a worker until it is stopped or the fleet is closed, and waits until it has its Lease.
func (f *Fleet) StartWorker(ctx context.Context, flags ...string) (*Worker, error) {
	binary, binaryErr := f.Server.Binary(ctx)
	kubeconfig, configErr := f.workerKubeconfig(ctx)
	port, portErr := f.ports.next()
	if err := errors.Join(binaryErr, configErr, portErr); err != nil {
		return nil, err
	}
	w := &Worker{url: "http://" + address(port)}
	cmd := exec.Command(binary, append([]string{"index", "--kubeconfig=" + kubeconfig, "--namespace=" + Namespace, "--health-port=" + strconv.Itoa(port)}, flags...)...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	var err error
	w.process, err = startDaemon(ctx, filepath.Join(f.Dir, "workers", fmt.Sprint(port, ".log")), cmd, func(ctx context.Context) error {
		_, err := w.Get(ctx, "/readyz")
		return err
	})
	if err != nil {
		return nil, err
	}
	f.onClose(w.process.kill)
	return w, nil
}

// Stop sends SIGTERM unless the worker has been killed. It fails if the worker has raced, panicked or exits badly.
func (w *Worker) Stop() error {
	_ = errors.Join(w.Signal(syscall.SIGTERM), w.Signal(syscall.SIGCONT)) // they fail only if it has ended
	select {
	case <-w.process.done:
	case <-time.After(stopTimeout):
		w.process.kill()
	}
	log := w.Log()
	if at := crash.FindStringIndex(log); at != nil {
		return fmt.Errorf("%s reports:\n%.8000s", w.process.log, log[at[0]:])
	}
	if w.process.err != nil && !w.killed {
		return fmt.Errorf("the worker did not stop cleanly: %w\n%s", w.process.err, w.process.logTail())
	}
	return nil
}

// Kill ends the worker at once.
func (w *Worker) Kill() {
	w.killed = true
	w.process.kill()
}

// Signal sends a signal, such as SIGSTOP to freeze the worker and SIGCONT to wake it.
func (w *Worker) Signal(signal syscall.Signal) error { return w.process.cmd.Process.Signal(signal) }

// PID is the worker's process id.
func (w *Worker) PID() int { return w.process.cmd.Process.Pid }

// Log returns the worker's output so far.
func (w *Worker) Log() string {
	log, err := os.ReadFile(w.process.log)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// Get reads a path of the worker's health port.
func (w *Worker) Get(ctx context.Context, path string) (string, error) {
	return get(ctx, http.DefaultClient, w.url+path)
}

// Metric is Server.Metric for a worker.
func (w *Worker) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	text, err := w.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	return sumSamples(text, name, labels)
}
