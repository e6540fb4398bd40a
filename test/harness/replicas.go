package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// LeaseName is the Lease of the replicas, in Namespace.
const LeaseName = "fleetlens"

// Replicas stands in for the fleet's server: it is a Service on that server's port, and the processes behind it.
type Replicas struct {
	t        testing.TB
	fleet    *Fleet
	listener net.Listener
	started  []*Replica

	mu        sync.Mutex
	endpoints []*Replica
	clients   []net.Conn
}

// Replica is one `fleetlens serve --leader-elect`. Get and Metric ask its health port.
type Replica struct {
	*Server
	// Host stands between it and the host, for all but authenticating and authorizing callers.
	Host *Relay

	replicas   *Replicas
	securePort int
}

// UseReplicas stops the server, so that replicas can be started in its place. When the test ends they are killed,
// their Lease is deleted, and the server runs again.
func (f *Fleet) UseReplicas(t testing.TB) *Replicas {
	t.Helper()
	account := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: serviceName}
	grant, err := f.Host.Grant(t.Context(), account, Namespace,
		Rule("get,watch,update", coordinationv1.GroupName, "leases", LeaseName), Rule("create", coordinationv1.GroupName, "leases"))
	Must(t, err)
	rs := &Replicas{t: t, fleet: f}
	t.Cleanup(func() {
		rs.Close()
		ctx := context.Background()
		err := f.Host.Client.CoordinationV1().Leases(Namespace).Delete(ctx, LeaseName, metav1.DeleteOptions{})
		if apierrors.IsNotFound(err) {
			err = nil
		}
		Must(t, errors.Join(err, grant.Revoke(ctx), f.Server.Restart(ctx)))
	})
	Must(t, f.Server.Stop())
	Eventually(t, func(context.Context) error {
		rs.listener, err = net.Listen("tcp", address(f.Server.port))
		return err
	})
	go rs.accept(rs.listener)
	return rs
}

// Close kills the replicas that are left, and gives the server's port back.
func (rs *Replicas) Close() {
	if rs.listener != nil {
		rs.listener.Close()
	}
	for _, r := range rs.started {
		r.Kill()
		r.Host.Stop()
		if err := r.Check(); err != nil {
			rs.t.Error(err)
		}
	}
	rs.listener, rs.started = nil, nil
}

func (rs *Replicas) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			rs.mu.Lock()
			endpoints := rs.endpoints
			rs.clients = append(rs.clients, client)
			rs.mu.Unlock()
			for _, r := range endpoints {
				if server, err := net.Dial("tcp", r.Address()); err == nil {
					splice(client, server)
					return
				}
			}
		}()
	}
}

// Route sends each new connection to the first of some replicas that accepts it.
func (rs *Replicas) Route(endpoints ...*Replica) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.endpoints = endpoints
}

// Cut closes the connections that have been routed so far.
func (rs *Replicas) Cut() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, client := range rs.clients {
		client.Close()
	}
	rs.clients = nil
}

// AwaitAPIService waits until the host's aggregator passes requests on.
func (rs *Replicas) AwaitAPIService() {
	rs.t.Helper()
	Must(rs.t, rs.fleet.Host.waitForAPIService(rs.t.Context()))
}

// Start runs a replica until it is ready. It gets no connections before Route.
func (rs *Replicas) Start(flags ...string) *Replica {
	t, f := rs.t, rs.fleet
	t.Helper()
	r := &Replica{replicas: rs, Server: &Server{dir: filepath.Join(f.Dir, fmt.Sprintf("%s-replica", UniqueName(t))), client: f.Server.client}}
	var errs [3]error
	r.port, errs[0] = f.ports.next()
	r.securePort, errs[1] = f.ports.next()
	r.Host, errs[2] = f.newRelay(address(f.Host.port))
	Must(t, errors.Join(errs[:]...))
	host, kubeconfig := rest.CopyConfig(f.Host.serverConfig), filepath.Join(r.dir, "kubeconfig")
	host.Host = r.Host.URL()
	Must(t, WriteKubeconfig(kubeconfig, "host", map[string]*rest.Config{"host": host}))
	binary, err := f.Server.Binary(t.Context())
	Must(t, err)
	cmd := exec.Command(binary, slices.Concat(f.Server.flags, []string{
		"--leader-elect", "--kubeconfig=" + kubeconfig, "--advertise-address=" + loopback,
		"--secure-port=" + strconv.Itoa(r.securePort), "--health-port=" + strconv.Itoa(r.port),
	}, flags)...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	r.process, err = startDaemon(t.Context(), r.LogPath(), cmd, func(ctx context.Context) error {
		_, err := r.Get(ctx, "/readyz")
		return err
	})
	Must(t, err)
	rs.started = append(rs.started, r)
	return r
}

// Address is the replica's secure port.
func (r *Replica) Address() string { return address(r.securePort) }

// Leads fails unless the replica takes itself for the leader.
func (r *Replica) Leads(ctx context.Context) error {
	leading, err := r.Metric(ctx, "fleetlens_replica_leading")
	if err == nil && leading != 1 {
		err = fmt.Errorf("the replica at %s does not lead", r.Address())
	}
	return err
}

// Freeze suspends the process. Its ports stay open.
func (r *Replica) Freeze() { Must(r.replicas.t, r.process.cmd.Process.Signal(syscall.SIGSTOP)) }

// Thaw ends Freeze.
func (r *Replica) Thaw() { Must(r.replicas.t, r.process.cmd.Process.Signal(syscall.SIGCONT)) }
