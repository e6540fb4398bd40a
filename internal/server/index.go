package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/server/healthz"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/component-base/metrics/legacyregistry"

	"fleetlens.io/fleetlens/internal/agent/hub"
	"fleetlens.io/fleetlens/internal/api/apiservice"
	"fleetlens.io/fleetlens/internal/index/worker"
	"fleetlens.io/fleetlens/internal/member/provider"
	"fleetlens.io/fleetlens/internal/source/host"
)

// IndexOptions are the flags of an index worker.
type IndexOptions struct {
	Kubeconfig   string
	Namespace    string
	ProviderFile string
	BindAddress  net.IP
	HealthPort   int
	Worker       worker.Options
}

// NewIndexOptions returns the defaults.
func NewIndexOptions() *IndexOptions {
	return &IndexOptions{
		Namespace: apiservice.DefaultNamespace, BindAddress: net.IPv4(127, 0, 0, 1),
		Worker: worker.Options{LeaseDuration: 15 * time.Second, AuditInterval: 10 * time.Minute, Shards: 1, ConcurrentLists: 8},
	}
}

// AddFlags adds the flags.
func (o *IndexOptions) AddFlags(fs *pflag.FlagSet) {
	fs.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig, "The host's kubeconfig. Without it, the pod's service account is used.")
	fs.StringVar(&o.Namespace, "namespace", o.Namespace, "The server's namespace on the host, which holds the Secrets and the workers' Leases.")
	addProviderFlag(fs, &o.ProviderFile)
	fs.IntVar(&o.HealthPort, "health-port", o.HealthPort, "Serve /livez, /readyz and /metrics on this port, over plain HTTP and to anyone.")
	fs.IPVar(&o.BindAddress, "bind-address", o.BindAddress, "The address of --health-port.")
	fs.DurationVar(&o.Worker.LeaseDuration, "lease-duration", o.Worker.LeaseDuration,
		"How long a worker may be silent before the others take its members. After twice this, what it indexed counts as stale.")
	fs.DurationVar(&o.Worker.AuditInterval, "audit-interval", o.Worker.AuditInterval,
		"How often to count the objects in the index, and list again those of a member that do not add up.")
	fs.IntVar(&o.Worker.Shards, "shards", o.Worker.Shards, "The number of primary shards, if the worker has to create the index.")
	fs.IntVar(&o.Worker.ConcurrentLists, "max-concurrent-lists", o.Worker.ConcurrentLists, "How many lists are read from members at once.")
}

// Validate returns what is wrong with the options.
func (o *IndexOptions) Validate() error {
	var errs []error
	for _, rule := range []struct {
		holds   bool
		message string
	}{
		{o.HealthPort >= 0 && o.HealthPort <= 65535, "--health-port must be between 1 and 65535"},
		{o.Worker.LeaseDuration >= time.Second && o.Worker.LeaseDuration <= 10*time.Minute, "--lease-duration must be between 1s and 10m"},
		{o.Worker.AuditInterval >= time.Second, "--audit-interval must be at least 1s"},
		{o.Worker.Shards >= 1 && o.Worker.Shards <= 1024, "--shards must be between 1 and 1024"},
		{o.Worker.ConcurrentLists >= 1, "--max-concurrent-lists must be more than 0"},
	} {
		if !rule.holds {
			errs = append(errs, errors.New(rule.message))
		}
	}
	return errors.Join(errs...)
}

// Run runs a worker until ctx ends.
func (o *IndexOptions) Run(ctx context.Context) error {
	plugins, err := provider.Load(o.ProviderFile)
	if err != nil {
		return err
	}
	config, err := loadHostConfig(o.Kubeconfig)
	if err != nil {
		return err
	}
	h, err := host.New(config, o.Namespace, hub.New(config, o.Namespace), plugins)
	if err != nil {
		return err
	}
	h.IgnoreScopes()
	config.QPS = -1 // a renewal must not wait behind the evictions of many workers
	client, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return err
	}
	w := worker.New(o.Worker, client.Leases(o.Namespace))
	legacyregistry.MustRegister(w.Metrics()...)
	if o.HealthPort != 0 {
		listener, err := listen("--health-port", o.BindAddress, o.HealthPort)
		if err != nil {
			return err
		}
		server := &http.Server{Handler: workerHealth(w), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // ends with Close
	}
	followMemoryLimit(ctx)
	var running sync.WaitGroup
	running.Go(func() { h.Configure(ctx, w) })
	w.Run(ctx)
	running.Wait()
	return nil
}

func workerHealth(w *worker.Worker) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", legacyregistry.Handler())
	healthz.InstallLivezHandler(mux)
	healthz.InstallReadyzHandler(mux, healthz.NamedCheck("lease", func(*http.Request) error {
		if !w.Ready() {
			return errors.New("the worker has not read the fleet's configuration, or cannot renew its Lease")
		}
		return nil
	}))
	return mux
}
