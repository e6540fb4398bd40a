package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/workload"
)

const (
	commandRounds = 7
	// commandSlack is what a command may take longer than the loop.
	commandSlack = 150 * time.Millisecond
	nodesEach    = 10
)

// kubectlGet is a command, and how many rows each member has for it.
type kubectlGet struct {
	args string
	rows int
}

func (s shape) gets() []kubectlGet {
	return []kubectlGet{
		{"pods -A", s.pods},
		{"pods -A -l " + workload.AppLabel + "=" + workload.Pod{}.App(), workload.PodsPerApp},
		{"pods -n " + workload.Pod{}.Namespace(), workload.PodsPerNamespace},
		{"nodes", nodesEach},
	}
}

// laptop is a home folder whose kubeconfig has a context for each of a site's members. Caches last between its commands.
type laptop struct {
	*site
	home, kubectl, fleetlens string
}

func newLaptop(ctx context.Context, s *site) (*laptop, error) {
	l := &laptop{site: s, home: filepath.Join(s.fleet.Dir, "laptop"), kubectl: s.fleet.Host.Kubectl().Program()}
	contexts := map[string]*rest.Config{}
	for i, m := range s.fakes {
		contexts[memberName(i)] = m.config(s.fleet.Host.CA)
	}
	for _, m := range s.fleet.Members {
		contexts[m.Name] = m.Config
		for node := range nodesEach {
			if err := m.Apply(ctx, fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s-%d}}", m.Name, node)); err != nil {
				return nil, err
			}
		}
	}
	var err error
	l.fleetlens, err = s.fleet.Server.Binary(ctx)
	return l, errors.Join(err, harness.WriteKubeconfig(filepath.Join(l.home, ".kube", "config"), memberName(0), contexts))
}

// together times commands that start at once, each of which must print a header, its rows and no warning.
func (l *laptop) together(ctx context.Context, rows int, commands ...[]string) timed {
	return func() (time.Duration, error) {
		var running errgroup.Group
		start := time.Now()
		for _, args := range commands {
			running.Go(func() error {
				var stderr bytes.Buffer
				cmd := exec.CommandContext(ctx, args[0], args[1:]...)
				cmd.Env, cmd.Stderr = []string{"HOME=" + l.home, "PATH=" + os.Getenv("PATH")}, &stderr
				out, err := cmd.Output()
				if lines := bytes.Count(out, []byte("\n")); err != nil || stderr.Len() > 0 || lines != rows+1 {
					return errors.Join(err, fmt.Errorf("%s printed %d rows, not %d: %.500s", cmd, lines-1, rows, &stderr))
				}
				return nil
			})
		}
		err := running.Wait()
		return time.Since(start), err
	}
}

func (l *laptop) get(get kubectlGet, flags ...string) []string {
	return slices.Concat([]string{l.kubectl, "get"}, strings.Fields(get.args), flags)
}

// loop runs kubectl on every context at once.
func (l *laptop) loop(ctx context.Context, get kubectlGet) timed {
	var commands [][]string
	for i := range l.members {
		commands = append(commands, l.get(get, "--context", memberName(i)))
	}
	return l.together(ctx, get.rows, commands...)
}

func (l *laptop) local(ctx context.Context, get kubectlGet) timed {
	return l.together(ctx, l.members*get.rows, append([]string{l.fleetlens, "local", "--require-complete", "--"}, l.get(get)...))
}

// localCommands times fleetlens local -- kubectl get.
func (b *bench) localCommands(ctx context.Context, sites ...*site) error {
	l, err := newLaptop(ctx, sites[0])
	if err != nil {
		return err
	}
	for i, get := range l.gets() {
		took, err := race(commandRounds, l.local(ctx, get), l.loop(ctx, get))
		if err != nil {
			return err
		}
		r := row{name: "`local -- kubectl get " + get.args + "`", target: "2× faster", verdict: verdict(2*took[0] <= took[1])}
		if l.delay > 0 {
			r.name += ", members at " + span(l.delay)
		} else if i > 0 {
			r.target, r.verdict = "at most 0.15 s slower", verdict(took[0] <= took[1]+commandSlack)
		}
		b.add(l.site, r.againstLoop(took))
	}
	return nil
}

// servedCommand times kubectl against a server that has synced, through the host.
func (b *bench) servedCommand(ctx context.Context, sites ...*site) error {
	l, err := newLaptop(ctx, sites[0])
	if err != nil {
		return err
	}
	kubeconfig, err := l.fleet.User("bench", readers).Kubeconfig("all")
	if err != nil {
		return err
	}
	get := l.gets()[0]
	took, err := race(commandRounds, l.together(ctx, l.total(), l.get(get, "--kubeconfig", kubeconfig)), l.loop(ctx, get))
	if err != nil {
		return err
	}
	b.add(l.site, row{name: "`kubectl get pods -A` through the host", target: "3× faster", verdict: verdict(3*took[0] <= took[1])}.againstLoop(took))
	return nil
}

// wholeCommand shows that a large fleet is listed whole with the default flags.
func (b *bench) wholeCommand(ctx context.Context, sites ...*site) error {
	l, err := newLaptop(ctx, sites[0])
	if err != nil {
		return err
	}
	took, err := l.local(ctx, l.gets()[0])()
	if err == nil {
		b.add(l.site, row{name: "`local -- kubectl get pods -A`", measured: count(l.total()) + " rows in " + span(took), target: "every row", verdict: verdict(true)})
	}
	return err
}

func (r row) againstLoop(took []time.Duration) row {
	r.measured, r.baseline, r.ratio = span(took[0]), "kubectl loop: "+span(took[1]), speedup(took[0], took[1])
	return r
}
