// Package harness runs a fleet on loopback for tests, the demo and benchmarks: one etcd, real kube-apiservers for
// the host and the members, and the real fleetlens binary behind the host's aggregator.
//
// No controller manager or scheduler runs unless it is asked for, as by Member.RunWorkloads. Until then nothing makes
// pods from a Deployment, collects garbage or finishes the deletion of a namespace.
package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Namespace is the server's own namespace on the host. Members keep its service accounts in one of the same name.
const Namespace = "fleetlens-system"

// Options says what Start runs. The zero value is a host, three joined members and the server.
type Options struct {
	// Members is the number of members, which are named m1, m2 and so on. Zero means three, and -1 none.
	Members int
	// MemberVersions lists Kubernetes minors such as 1.29, which the members take in turn. The default is the
	// comma-separated FLEETLENS_MEMBER_VERSIONS, or else DefaultKubernetes.
	MemberVersions []string
	// KubectlVersion is kubectl's minor. The default is FLEETLENS_KUBECTL_VERSION, or else DefaultKubernetes.
	KubectlVersion string
	// ServerFlags are added to every start of the server.
	ServerFlags []string
	// NoJoin leaves it to the caller to Join the members.
	NoJoin bool
	// NoAgentRelays connects agents straight to both kube-apiservers, since a relay takes CPU from them.
	NoAgentRelays bool
	// NoServer leaves it to the caller to Start the server.
	NoServer bool
	// TrustIssuer has the host accept the tokens of an OpenID provider, which Host.Issuer describes.
	TrustIssuer bool
}

func (o *Options) complete() {
	o.Members = cmp.Or(o.Members, 3)
	o.KubectlVersion = cmp.Or(o.KubectlVersion, os.Getenv("FLEETLENS_KUBECTL_VERSION"), DefaultKubernetes)
	if len(o.MemberVersions) == 0 {
		o.MemberVersions = strings.Split(cmp.Or(os.Getenv("FLEETLENS_MEMBER_VERSIONS"), DefaultKubernetes), ",")
	}
}

// Fleet is a running host, its members and the server.
type Fleet struct {
	// Dir holds logs, certificates and kubeconfigs until Close.
	Dir     string
	Host    *Host
	Members []*Member
	Server  *Server

	options Options
	repo    repository
	ports   ports
	etcd    *etcd

	mu       sync.Mutex
	cleanups []func()
	keepLogs bool
}

// Start runs a fleet until Close. The context bounds the start only.
func Start(ctx context.Context, options Options) (*Fleet, error) {
	options.complete()
	repo, err := findRepository()
	if err != nil {
		return nil, err
	}
	if err := repo.provideTools(ctx, append([]string{DefaultKubernetes, options.KubectlVersion}, options.MemberVersions...)); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "fleetlens-")
	if err != nil {
		return nil, err
	}
	f := &Fleet{Dir: dir, options: options, repo: repo}
	f.onClose(f.ports.release)
	f.Server = newServer(f)
	if err := f.start(ctx); err != nil {
		if ctx.Err() == nil {
			f.KeepLogs()
			err = fmt.Errorf("%w\nlogs are in %s", err, dir)
		}
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Fleet) start(ctx context.Context) error {
	// A cold build would starve the kube-apiservers, so it does not run beside their start.
	if !f.options.NoServer {
		if _, err := f.Server.Binary(ctx); err != nil {
			return err
		}
	}
	var err error
	if f.etcd, err = f.startEtcd(ctx, ""); err != nil {
		return err
	}

	f.Members = make([]*Member, max(f.options.Members, 0))
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		f.Host, err = f.startHost(groupCtx)
		return err
	})
	for i := range f.Members {
		group.Go(func() (err error) {
			version := f.options.MemberVersions[i%len(f.options.MemberVersions)]
			f.Members[i], err = f.StartMember(groupCtx, fmt.Sprintf("m%d", i+1), version)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	if !f.options.NoJoin {
		for _, m := range f.Members {
			if err := m.Join(ctx); err != nil {
				return err
			}
		}
	}
	if f.options.NoServer {
		return nil
	}
	return f.Server.Start(ctx)
}

// Member returns one of Members by name. An unknown name is a mistake in the caller, and panics.
func (f *Fleet) Member(name string) *Member {
	for _, m := range f.Members {
		if m.Name == name {
			return m
		}
	}
	panic("the fleet has no member " + name)
}

// KeepLogs makes Close leave Dir in place.
func (f *Fleet) KeepLogs() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keepLogs = true
}

// Close ends everything that the fleet started. It fails, and keeps Dir, if the server raced, panicked or died.
func (f *Fleet) Close() error {
	err := errors.Join(f.Server.Stop(), f.Server.Check())

	f.mu.Lock()
	cleanups, keep := f.cleanups, f.keepLogs
	f.cleanups = nil
	f.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}

	if err != nil || keep {
		return errors.Join(err, os.RemoveAll(filepath.Join(f.Dir, etcdData)))
	}
	return os.RemoveAll(f.Dir)
}

func (f *Fleet) onClose(cleanup func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cleanups = append(f.cleanups, cleanup)
}

// tempDir makes a new folder below Dir/parent.
func (f *Fleet) tempDir(parent string) (string, error) {
	parent = filepath.Join(f.Dir, parent)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "")
}
