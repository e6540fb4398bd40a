package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
)

// stopTimeout leaves room for the minute that k8s.io/apiserver gives open requests.
const stopTimeout = 90 * time.Second

// crash matches what the race detector, the runtime, net/http and apimachinery print when something is badly wrong.
var crash = regexp.MustCompile(`(?m)WARNING: DATA RACE|^panic: |^fatal error: |Observed a panic|panic serving|apiserver panic'd`)

// Server is the real `fleetlens serve`. It keeps its port and its log across restarts.
type Server struct {
	fleet *Fleet
	dir   string

	buildMu sync.Mutex
	binary  string

	// These are set by the first Start.
	port   int
	flags  []string
	client *http.Client

	mu      sync.Mutex
	process *process // nil while stopped on request
	deaths  []error
}

func newServer(f *Fleet) *Server {
	return &Server{fleet: f, dir: filepath.Join(f.Dir, "server"), binary: os.Getenv("FLEETLENS_BINARY")}
}

// Binary returns the path of fleetlens: FLEETLENS_BINARY, or else one that the first call builds.
func (s *Server) Binary(ctx context.Context) (string, error) {
	s.buildMu.Lock()
	defer s.buildMu.Unlock()
	if s.binary == "" {
		binary, err := s.fleet.repo.buildServer(ctx)
		if err != nil {
			return "", err
		}
		s.binary = binary
	}
	return s.binary, nil
}

func (s *Server) prepare(ctx context.Context) error {
	host := s.fleet.Host
	kubeconfig := filepath.Join(s.dir, "kubeconfig")
	if err := WriteKubeconfig(kubeconfig, "host", map[string]*rest.Config{"host": host.serverConfig}); err != nil {
		return err
	}
	serving := host.CA.Serving(serviceName + "." + Namespace + ".svc")
	flags, err := fileFlags(s.dir, map[string][]byte{"tls-cert-file": serving.Cert, "tls-private-key-file": serving.Key})
	if err != nil {
		return err
	}
	if s.port, err = s.fleet.ports.next(); err != nil {
		return err
	}
	if s.client, err = rest.HTTPClientFor(host.Config); err != nil {
		return err
	}
	if err := host.registerAPIService(ctx, s.port); err != nil {
		return err
	}
	s.flags = slices.Concat([]string{
		"serve",
		"--kubeconfig=" + kubeconfig,
		"--authentication-kubeconfig=" + kubeconfig,
		"--authorization-kubeconfig=" + kubeconfig,
		"--secure-port=" + strconv.Itoa(s.port),
		"--bind-address=" + loopback,
		"--namespace=" + Namespace,
	}, flags, s.fleet.options.ServerFlags)
	return nil
}

// Start runs the server, with further flags for this run alone, and waits until the host's aggregator reaches it.
func (s *Server) Start(ctx context.Context, flags ...string) error {
	binary, err := s.Binary(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.noteDeath(); s.process != nil {
		return errors.New("the server is already running")
	}
	if s.flags == nil {
		if err := s.prepare(ctx); err != nil {
			return err
		}
	}
	s.process, err = startDaemon(ctx, s.LogPath(), exec.Command(binary, slices.Concat(s.flags, flags)...), func(ctx context.Context) error {
		_, err := s.Get(ctx, "/readyz")
		return err
	})
	if err != nil {
		return err
	}
	return s.fleet.Host.waitForAPIService(ctx)
}

// Stop sends SIGTERM, and fails unless the server then exits cleanly.
func (s *Server) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.noteDeath(); s.process == nil {
		return nil
	}
	p := s.process
	s.process = nil
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended
	select {
	case <-p.done:
	case <-time.After(stopTimeout):
		p.kill()
		return fmt.Errorf("the server was still running %s after SIGTERM\n%s", stopTimeout, p.logTail())
	}
	if p.err != nil {
		return fmt.Errorf("the server did not stop cleanly: %w\n%s", p.err, p.logTail())
	}
	return nil
}

// Kill ends the server at once.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.noteDeath(); s.process != nil {
		s.process.kill()
		s.process = nil
	}
}

// Restart is Stop, then Start.
func (s *Server) Restart(ctx context.Context, flags ...string) error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start(ctx, flags...)
}

// noteDeath records an exit that nobody asked for.
func (s *Server) noteDeath() {
	if s.process != nil && s.process.exited() {
		s.deaths = append(s.deaths, fmt.Errorf("the server ended by itself with %s\n%s", s.process.cmd.ProcessState, s.process.logTail()))
		s.process = nil
	}
}

// Check fails if any run of the server has reported a race, panicked or died.
func (s *Server) Check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteDeath()
	log, err := os.ReadFile(s.LogPath())
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if at := crash.FindIndex(log); at != nil {
		err = fmt.Errorf("%s reports:\n%s", s.LogPath(), log[at[0]:min(len(log), at[0]+8000)])
	}
	return errors.Join(err, errors.Join(s.deaths...))
}

// LogPath is the file with the output of every run.
func (s *Server) LogPath() string {
	return filepath.Join(s.dir, "fleetlens.log")
}

// PID is the server's process id, or zero while it is stopped.
func (s *Server) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		return 0
	}
	return s.process.cmd.Process.Pid
}

// URL is the server's own port, known from the first Start. Its certificate is from the host's authority.
func (s *Server) URL() string {
	return "https://" + address(s.port)
}

// Get reads a path such as /metrics or /debug/pprof/heap from the server's own port, as the host's administrator.
func (s *Server) Get(ctx context.Context, path string) (string, error) {
	return get(ctx, s.client, s.URL()+path)
}
