package inventory

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/source/kubeconfig"
)

// readKubeconfig lists the user's own contexts, which need no consent. They have the names and labels that
// fleetlens local gives them.
func readKubeconfig(o Options) (*Inventory, error) {
	settings, err := kubeconfig.LoadSettings("")
	if err != nil {
		return nil, err
	}
	contexts, files, err := kubeconfig.List(o.Path, settings)
	if err != nil {
		return nil, err
	} else if len(contexts) == 0 {
		return nil, fmt.Errorf("there is no context in %s: set KUBECONFIG, or pass --from-kubeconfig", strings.Join(files, ", "))
	}
	inventory := &Inventory{Source: Kubeconfig + "/" + cmp.Or(o.Source, whoAndWhere()), covers: coversFiles(files, o.Source != "")}
	for _, c := range contexts {
		e := &Entry{Key: c.Name, Title: c.Name, Server: c.Server, Labels: c.Labels, given: c.Given}
		if o.Source == "" { // a source with a name may be at another path on each machine
			e.Place = absolute(c.File)
		}
		if c.IsFleet {
			e.skip = "it is a view of a fleet, not a cluster"
		}
		e.connect = func(context.Context) (*Access, error) {
			config, err := c.Connect()
			if err != nil {
				return nil, err
			}
			return &Access{Config: config}, nil // the proxy of a laptop is seldom the server's
		}
		inventory.Entries = append(inventory.Entries, e)
	}
	return inventory, nil
}

// coversFiles tells which places a kubeconfig speaks for. kubectl's rules pass over a missing file in silence, an empty
// one may be half written, and a pipe's path says nothing of what came through it.
func coversFiles(files []string, isNamed bool) func(string) bool {
	var read []string
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && (info.Mode().IsRegular() && info.Size() > 0 || !info.Mode().IsRegular() && isNamed) {
			read = append(read, absolute(file))
		}
	}
	if isNamed {
		return func(string) bool { return len(read) == len(files) }
	}
	return func(place string) bool { return slices.Contains(read, place) && !strings.HasPrefix(place, "/dev/") }
}

func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}

// whoAndWhere tells one person's ~/.kube/config from another's.
func whoAndWhere() string {
	who := fmt.Sprint(os.Getuid())
	if current, err := user.Current(); err == nil {
		who = current.Username
	}
	where, _ := os.Hostname()
	return who + "@" + where
}
