package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/config"
	configoptions "k8s.io/component-base/config/options"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/server/replica"
)

const defaultHealthPort = 8081

// ReplicaOptions are the flags of a server that is one of several.
type ReplicaOptions struct {
	Election         config.LeaderElectionConfiguration
	AdvertiseAddress net.IP
	HealthPort       int
}

// NewReplicaOptions returns the defaults.
func NewReplicaOptions() ReplicaOptions {
	return ReplicaOptions{Election: config.LeaderElectionConfiguration{
		LeaseDuration: metav1.Duration{Duration: 15 * time.Second},
		RenewDeadline: metav1.Duration{Duration: 10 * time.Second},
		RetryPeriod:   metav1.Duration{Duration: 2 * time.Second},
		ResourceLock:  "leases", ResourceName: "fleetlens",
	}}
}

// AddFlags adds the flags for replicas.
func (o *ReplicaOptions) AddFlags(fs *pflag.FlagSet) {
	configoptions.BindLeaderElectionFlags(&o.Election, fs)
	fs.Lookup("leader-elect").Usage = "Run as one of several replicas. A Lease elects the one that answers, and the others pass their connections to it."
	fs.Lookup("leader-elect-resource-namespace").Usage = "The namespace of the Lease, if it is not --namespace."
	fs.IPVar(&o.AdvertiseAddress, "advertise-address", o.AdvertiseAddress,
		"With --leader-elect, the IP address at which the other replicas reach this one, if it is not --bind-address.")
	fs.IntVar(&o.HealthPort, "health-port", o.HealthPort, fmt.Sprintf(
		"With --leader-elect, the HTTPS port for this replica's own /readyz, /livez, /healthz, /metrics and /debug (default %d).", defaultHealthPort))
}

func (o *ServeOptions) advertisedAddress() net.IP {
	if o.Replicas.AdvertiseAddress != nil {
		return o.Replicas.AdvertiseAddress
	}
	return o.SecureServing.BindAddress
}

func (o *ServeOptions) validateReplicas() []error {
	election, healthPort := o.Replicas.Election, cmp.Or(o.Replicas.HealthPort, defaultHealthPort)
	var errs []error
	require := func(holds bool, message string) {
		if !holds {
			errs = append(errs, errors.New(message))
		}
	}
	if !election.LeaderElect {
		require(o.Replicas.AdvertiseAddress == nil && o.Replicas.HealthPort == 0, "--advertise-address and --health-port need --leader-elect")
		return errs
	}
	address := o.advertisedAddress()
	require(address != nil && !address.IsUnspecified(), "--leader-elect needs --advertise-address: the IP address at which the other replicas reach this one")
	require(healthPort > 0 && healthPort <= 65535, "--health-port must be between 1 and 65535")
	require(healthPort != o.SecureServing.BindPort, "--health-port must differ from --secure-port")
	require(election.RetryPeriod.Duration > 0, "--leader-elect-retry-period must be more than 0")
	require(election.RenewDeadline.Duration > election.RetryPeriod.Duration, "--leader-elect-renew-deadline must be longer than --leader-elect-retry-period")
	require(election.LeaseDuration.Duration > election.RenewDeadline.Duration, "--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline")
	require(election.LeaseDuration.Duration <= time.Hour, "--leader-elect-lease-duration must be at most 1h")
	require(election.ResourceLock == "leases", "--leader-elect-resource-lock must be leases")
	problems := validation.IsDNS1123Subdomain(election.ResourceName)
	require(len(problems) == 0, "--leader-elect-resource-name: "+strings.Join(problems, "; "))
	return errs
}

// joinReplicas takes the secure port and the shutdown from the generic server, and leaves it the health port.
// Without --leader-elect it only lifts the versions above those of earlier replicas, and returns nil.
func (o *ServeOptions) joinReplicas(ctx context.Context, generic *genericserver.Config, f replica.Fleet, hostConfig *rest.Config) (*replication, error) {
	options := replica.Options{LeaderElectionConfiguration: o.Replicas.Election, Address: o.advertisedAddress(), ShutdownDelay: o.ShutdownDelay}
	options.ResourceNamespace = cmp.Or(options.ResourceNamespace, o.Namespace)
	hostConfig = rest.CopyConfig(hostConfig)
	hostConfig.QPS = -1 // the election sets its own pace, and a renewal must not queue
	client, err := coordinationclient.NewForConfig(hostConfig)
	if err != nil {
		return nil, err
	}
	leases := client.Leases(options.ResourceNamespace)
	if !options.LeaderElect {
		ctx, cancel := context.WithTimeout(ctx, options.RenewDeadline.Duration)
		defer cancel()
		if err := replica.Succeed(ctx, leases, options.ResourceName, f); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot reserve versions above those of earlier replicas")
		}
		return nil, nil
	}

	health, err := listen("--health-port", o.SecureServing.BindAddress, cmp.Or(o.Replicas.HealthPort, defaultHealthPort))
	if err != nil {
		return nil, err
	}
	// The generic server's loopback client has a token and a certificate that only this process knows.
	host, port, err := genericserver.LoopbackHostPort(health.Addr().String())
	if err != nil {
		return nil, err
	}
	generic.LoopbackClientConfig.Host = "https://" + net.JoinHostPort(host, port)
	r := replica.New(leases, f, options)
	secure := r.Share("https", generic.SecureServing.Listener)
	generic.SecureServing.Listener, generic.ShutdownDelayDuration = health, 0
	generic.AddReadyzChecks(healthz.NamedCheck("replica", func(req *http.Request) error { return r.Ready(req.Context()) }))
	return &replication{r, secure}, nil
}
