package harness

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Build returns the path of the checkout's fleetlens: FLEETLENS_BINARY, or else one that it builds.
func Build(ctx context.Context) (string, error) {
	repo, err := findRepository()
	if err != nil {
		return "", err
	}
	return newServer(&Fleet{repo: repo}).Binary(ctx)
}

// BuildCommit returns the path of a commit's fleetlens, which it builds once.
func BuildCommit(ctx context.Context, commit string) (string, error) {
	repo, err := findRepository()
	if err != nil {
		return "", err
	}
	hash, err := exec.CommandContext(ctx, "git", "-C", string(repo), "rev-parse", "--verify", "--end-of-options", commit+"^{commit}").Output()
	if err != nil {
		return "", fmt.Errorf("git finds no commit %q in this checkout: %w", commit, err)
	}
	const script = `[ -x "$2/fleetlens" ] && exit
		mkdir -p "$2/source"
		git archive "$1" | tar -x -C "$2/source"
		go build -C "$2/source" -buildvcs=false -o ../fleetlens ./cmd/fleetlens
		rm -r "$2/source"`
	id := strings.TrimSpace(string(hash))
	dir := repo.path(".tools/build/" + id)
	return filepath.Join(dir, "fleetlens"), repo.runLocked(ctx, "commit", "bash", "-eo", "pipefail", "-c", script, "bash", id, dir)
}

// Hostless is a `fleetlens local` that runs until it is killed.
type Hostless struct {
	// Root and All are the contexts fleetlens and all of its kubeconfig.
	Root, All *rest.Config

	binary, home string
	client       *http.Client
	process      *process
}

// StartHostless runs a binary's `local` on some contexts. Its files and its log go in home.
func StartHostless(ctx context.Context, binary, home string, contexts map[string]*rest.Config, flags ...string) (*Hostless, error) {
	h, members := &Hostless{binary: binary, home: home}, filepath.Join(home, "members")
	if err := WriteKubeconfig(members, "", contexts); err != nil {
		return nil, err
	}
	cmd := exec.Command(binary, append([]string{"local", "--kubeconfig=" + members, "--write-kubeconfig=" + h.kubeconfig()}, flags...)...)
	cmd.Env = []string{"HOME=" + home, "XDG_CONFIG_HOME=", "XDG_CACHE_HOME="}
	var err error
	h.process, err = startDaemon(ctx, filepath.Join(home, "fleetlens.log"), cmd, h.connect)
	return h, err
}

func (h *Hostless) kubeconfig() string { return filepath.Join(h.home, "fleet") }

func (h *Hostless) connect(ctx context.Context) error {
	file, err := clientcmd.LoadFromFile(h.kubeconfig())
	if err != nil {
		return err
	}
	for name, config := range map[string]**rest.Config{"fleetlens": &h.Root, "all": &h.All} {
		if *config, err = clientcmd.NewNonInteractiveClientConfig(*file, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig(); err != nil {
			return err
		}
	}
	if h.client, err = rest.HTTPClientFor(h.Root); err != nil {
		return err
	}
	_, err = h.Get(ctx, "/readyz")
	return err
}

// Command returns a command of the same binary, which asks this server.
func (h *Hostless) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, h.binary, args...)
	cmd.Env = []string{"HOME=" + h.home, "KUBECONFIG=" + h.kubeconfig(), "PATH=" + os.Getenv("PATH")}
	return cmd
}

// Get reads a path such as /debug/pprof/heap.
func (h *Hostless) Get(ctx context.Context, path string) (string, error) {
	return get(ctx, h.client, h.Root.Host+path)
}

// PID is the server's process id.
func (h *Hostless) PID() int { return h.process.cmd.Process.Pid }

// Kill ends the server at once.
func (h *Hostless) Kill() { h.process.kill() }
