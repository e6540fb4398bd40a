package server

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/pkg/proxy"
)

// Limits are the flags that every way of running the server has.
type Limits struct {
	Proxy           proxy.Options
	OnDemandMemory  resource.QuantityValue
	OnDemandIdle    time.Duration
	ConcurrentLists int
}

// NewLimits returns the defaults.
func NewLimits() Limits {
	cache := ingest.DefaultOptions()
	return Limits{
		Proxy: proxy.Options{}.WithDefaults(), OnDemandIdle: cache.OnDemandIdle, ConcurrentLists: cache.ConcurrentLists,
		OnDemandMemory: resource.QuantityValue{Quantity: *resource.NewQuantity(cache.OnDemandBytes, resource.BinarySI)},
	}
}

// AddFlags adds the limits' flags.
func (l *Limits) AddFlags(fs *pflag.FlagSet) {
	fs.Int64Var(&l.Proxy.MaxBodyBytes, "max-body-bytes", l.Proxy.MaxBodyBytes, "The largest body of a write. A larger one gets a 413.")
	fs.IntVar(&l.Proxy.MaxSelectorBytes, "max-selector-bytes", l.Proxy.MaxSelectorBytes, "The longest label or field selector. A longer one gets a 400.")
	fs.IntVar(&l.Proxy.MaxRequestsPerUser, "max-requests-per-user", l.Proxy.MaxRequestsPerUser,
		"How many requests, streams aside, one user may have in flight. More get a 429.")
	fs.IntVar(&l.Proxy.MaxStreamsPerUser, "max-streams-per-user", l.Proxy.MaxStreamsPerUser,
		"How many watches, logs and connections one user may have open. More get a 429.")
	fs.Var(&l.OnDemandMemory, "on-demand-memory", "How much memory all that is cached on demand may take.")
	fs.DurationVar(&l.OnDemandIdle, "on-demand-idle", l.OnDemandIdle,
		"How long what is cached on demand stays without being asked for. Under a minute, it can lapse during a watch.")
	fs.IntVar(&l.ConcurrentLists, "max-concurrent-lists", l.ConcurrentLists, "How many pages of members' lists are decoded at once.")
}

// Validate returns what is wrong with the limits.
func (l *Limits) Validate() []error {
	var errs []error
	for _, limit := range []struct {
		flag  string
		value int64
	}{
		{"max-body-bytes", l.Proxy.MaxBodyBytes},
		{"max-selector-bytes", int64(l.Proxy.MaxSelectorBytes)},
		{"max-requests-per-user", int64(l.Proxy.MaxRequestsPerUser)},
		{"max-streams-per-user", int64(l.Proxy.MaxStreamsPerUser)},
		{"on-demand-memory", l.OnDemandMemory.Value()},
		{"on-demand-idle", int64(l.OnDemandIdle)},
		{"max-concurrent-lists", int64(l.ConcurrentLists)},
	} {
		if limit.value <= 0 {
			errs = append(errs, fmt.Errorf("--%s must be more than 0", limit.flag))
		}
	}
	return errs
}

func (l *Limits) ingest(recorder *history.Recorder) ingest.Options {
	return ingest.Options{OnDemandBytes: l.OnDemandMemory.Value(), OnDemandIdle: l.OnDemandIdle, ConcurrentLists: l.ConcurrentLists, History: recorder}
}

func loadHostConfig(kubeconfig string) (*rest.Config, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no host to serve: run in one of its pods, or pass --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("reading the host's kubeconfig: %w", err)
	}
	return config, nil
}

// addProviderFlag adds the flag under the name that ClusterProfile's consumers give it.
func addProviderFlag(fs *pflag.FlagSet, file *string) {
	fs.StringVar(file, "clusterprofile-provider-file", *file, "A JSON or YAML file of the credential plugins that a Cluster may name. It is read at the start.")
}
