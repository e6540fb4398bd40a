package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/server/healthz"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"fleetlens.io/fleetlens/internal/member/satoken"
)

// DefaultTokenLifetime is that of an agent's token for the host.
const DefaultTokenLifetime = 30 * 24 * time.Hour

// Options are the flags of an agent.
type Options struct {
	// Member is the Cluster's name on the host.
	Member string
	Limits Limits

	HostEndpoint, HostCAFile, HostTLSServerName string
	// Secret is in Namespace of the member, and has the token for the host.
	Namespace, Secret string
	TokenLifetime     time.Duration

	Kubeconfig  string
	BindAddress net.IP
	HealthPort  int
}

// NewOptions returns the defaults.
func NewOptions() *Options {
	return &Options{TokenLifetime: DefaultTokenLifetime, BindAddress: net.IPv4(127, 0, 0, 1)}
}

// AddFlags adds the flags.
func (o *Options) AddFlags(fs *pflag.FlagSet) {
	fs.StringVar(&o.Member, "member", o.Member, "The name of this cluster in the fleet.")
	fs.StringVar(&o.HostEndpoint, "host-endpoint", o.HostEndpoint, "The https URL of the host's kube-apiserver. HTTPS_PROXY and NO_PROXY apply to it.")
	fs.StringVar(&o.HostCAFile, "host-ca-file", o.HostCAFile, "The authority of the host's certificate, if not one that the system trusts.")
	fs.StringVar(&o.HostTLSServerName, "host-tls-server-name", o.HostTLSServerName, "The name in the host's certificate, if not the endpoint's.")
	fs.StringVar(&o.Namespace, "namespace", o.Namespace, "The member's namespace that has --token-secret.")
	fs.StringVar(&o.Secret, "token-secret", o.Secret, "The Secret whose key token has the agent's token for the host. Renewed tokens are added to it.")
	fs.DurationVar(&o.TokenLifetime, "token-lifetime", o.TokenLifetime, "The lifetime to ask for when renewing that token. The host may grant less.")
	fs.StringSliceVar(&o.Limits.Resources, "resources", o.Limits.Resources,
		"The only resources that the host may cache, in the plural and with their groups, as in pods,deployments.apps. The default is all but Secrets.")
	fs.BoolVar(&o.Limits.AllowSecrets, "allow-secrets", o.Limits.AllowSecrets, "Let the host cache Secrets too.")
	fs.BoolVar(&o.Limits.ReadOnly, "read-only", o.Limits.ReadOnly, "Refuse writes, exec, attach, port-forward and proxy, whoever they are for.")
	fs.BoolVar(&o.Limits.AllowSharedIdentity, "allow-shared-identity", o.Limits.AllowSharedIdentity,
		"Let the host act as any user or group whose name does not start with system: or kubeadm:, for a Cluster with identity: Shared.")
	fs.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig, "The member's kubeconfig. Without it, the pod's service account is used.")
	fs.IntVar(&o.HealthPort, "health-port", o.HealthPort, "Serve /livez and /readyz on this port, over plain HTTP and to anyone.")
	fs.IPVar(&o.BindAddress, "bind-address", o.BindAddress, "The address of --health-port.")
}

// Validate returns the first thing that is wrong with the options.
func (o *Options) Validate() error {
	switch {
	case len(validation.IsDNS1123Label(o.Member)) > 0:
		return fmt.Errorf("--member is %q, and must be a Cluster's name", o.Member)
	case o.Namespace == "" || o.Secret == "":
		return errors.New("--namespace and --token-secret must name the Secret that has the token for the host")
	case o.TokenLifetime < satoken.MinLifetime:
		return fmt.Errorf("--token-lifetime must be at least %s", satoken.MinLifetime)
	case o.HealthPort < 0 || o.HealthPort > 65535:
		return errors.New("--health-port must be between 1 and 65535")
	}
	if address, err := url.Parse(o.HostEndpoint); err != nil || address.Scheme != "https" || address.Host == "" || address.User != nil {
		return errors.New("--host-endpoint must be an https URL without credentials")
	}
	return nil
}

// Run runs an agent until ctx ends.
func (o *Options) Run(ctx context.Context) error {
	own, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		&clientcmd.ClientConfigLoadingRules{ExplicitPath: o.Kubeconfig}, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("there is no member to serve: run in one of its pods, or pass --kubeconfig")
	} else if err != nil {
		return fmt.Errorf("reading the member's kubeconfig: %w", err)
	}
	own.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // HTTPS_PROXY is for the way to the host
	a, err := o.complete(own)
	if err != nil {
		return err
	}
	if o.HealthPort != 0 {
		listener, err := net.Listen("tcp", net.JoinHostPort(o.BindAddress.String(), strconv.Itoa(o.HealthPort)))
		if err != nil {
			return fmt.Errorf("--health-port: %w", err)
		}
		mux := http.NewServeMux()
		healthz.InstallLivezHandler(mux)
		healthz.InstallReadyzHandler(mux, healthz.NamedCheck("tunnel", a.ready))
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // ends with Close
	}
	a.run(ctx)
	return nil
}

func (o *Options) complete(own *rest.Config) (*agent, error) {
	forward, err := newForwarder(own, o.Limits)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(own)
	if err != nil {
		return nil, err
	}
	host := &rest.Config{Host: o.HostEndpoint, TLSClientConfig: rest.TLSClientConfig{CAFile: o.HostCAFile, ServerName: o.HostTLSServerName}}
	if _, err := rest.TLSConfigFor(host); err != nil {
		return nil, fmt.Errorf("--host-ca-file: %w", err)
	}
	return &agent{member: o.Member, forward: forward, credential: &credential{
		host: rest.AddUserAgent(host, "agent"), secrets: core.Secrets(o.Namespace), name: o.Secret, lifetime: o.TokenLifetime,
	}}, nil
}
