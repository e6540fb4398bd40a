package server

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/rest"
	cliflag "k8s.io/component-base/cli/flag"

	"fleetlens.io/fleetlens/internal/addon/podplugin"
	"fleetlens.io/fleetlens/internal/api/apiservice"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/server/servingcert"
	"fleetlens.io/fleetlens/internal/source/host"
)

// ServeOptions are the flags of a server that is registered with a host.
type ServeOptions struct {
	Kubeconfig    string
	Namespace     string
	ShutdownDelay time.Duration
	Limits        Limits
	VirtualNodes  VirtualNodeOptions
	PodPlugins    podplugin.Options
	Replicas      ReplicaOptions

	// CertificateSecret, if set, is where the server keeps a certificate for Service that it issues itself.
	CertificateSecret string
	Service           string

	SecureServing  *genericoptions.SecureServingOptionsWithLoopback
	Authentication *genericoptions.DelegatingAuthenticationOptions
	Authorization  *genericoptions.DelegatingAuthorizationOptions
	Audit          *genericoptions.AuditOptions
	Profiling      bool
}

// NewServeOptions returns the defaults.
func NewServeOptions() *ServeOptions {
	o := &ServeOptions{
		Namespace: apiservice.DefaultNamespace, Service: "fleetlens", Limits: NewLimits(), Profiling: true,
		VirtualNodes:   NewVirtualNodeOptions(),
		Replicas:       NewReplicaOptions(),
		SecureServing:  genericoptions.NewSecureServingOptions().WithLoopback(),
		Authentication: genericoptions.NewDelegatingAuthenticationOptions(),
		Authorization:  genericoptions.NewDelegatingAuthorizationOptions(),
		Audit:          genericoptions.NewAuditOptions(),
	}
	o.PodPlugins = podplugin.NewOptions()
	o.SecureServing.BindPort = 8443
	o.SecureServing.ServerCert.CertDirectory = "" // a generated certificate stays in memory
	// The aggregator sends every caller's watches over few connections.
	o.SecureServing.HTTP2MaxStreamsPerConnection = 1000
	return o
}

// Flags returns the flags, by topic.
func (o *ServeOptions) Flags() cliflag.NamedFlagSets {
	var sets cliflag.NamedFlagSets
	fs := sets.FlagSet("fleet")
	fs.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig,
		"The host's kubeconfig. Without it, the pod's service account is used. It is the default for the other two kubeconfigs.")
	fs.StringVar(&o.Namespace, "namespace", o.Namespace, "The server's own namespace on the host, which holds the members' Secrets.")
	fs.DurationVar(&o.ShutdownDelay, "shutdown-delay-duration", o.ShutdownDelay,
		"How long to go on serving after a signal to stop, while /readyz fails.")
	fs.BoolVar(&o.Profiling, "profiling", o.Profiling, "Serve /debug/pprof to those whom the host allows.")
	o.Replicas.AddFlags(sets.FlagSet("replicas"))
	o.Limits.AddFlags(sets.FlagSet("limits"))
	o.VirtualNodes.AddFlags(sets.FlagSet("virtual nodes"))
	fs = sets.FlagSet("secure serving")
	fs.StringVar(&o.CertificateSecret, "certificate-secret", o.CertificateSecret,
		"Issue and renew the serving certificate, keep it in this Secret of --namespace, and publish it in the APIService. "+
			"The Secret must exist, and its data is replaced.")
	fs.StringVar(&o.Service, "service-name", o.Service, "The Service in --namespace that the certificate of --certificate-secret is for.")
	o.SecureServing.AddFlags(fs)
	o.Authentication.AddFlags(sets.FlagSet("authentication"))
	o.Authorization.AddFlags(sets.FlagSet("authorization"))
	o.Audit.AddFlags(sets.FlagSet("audit"))
	o.PodPlugins.AddFlags(sets.FlagSet("pod plugins"))
	return sets
}

// Validate returns what is wrong with the options.
func (o *ServeOptions) Validate() error {
	if files := o.SecureServing.ServerCert; o.CertificateSecret != "" && files.CertKey.CertFile+files.CertKey.KeyFile+files.CertDirectory != "" {
		return errors.New("--certificate-secret cannot be used with --tls-cert-file, --tls-private-key-file or --cert-dir")
	}
	return errors.Join(slices.Concat(o.Limits.Validate(), o.validateReplicas(), o.VirtualNodes.Validate(), o.SecureServing.Validate(),
		o.Authentication.Validate(), o.Authorization.Validate(), o.Audit.Validate(), o.PodPlugins.Validate())...)
}

// Complete returns the server's configuration. It opens the port, and reads the host's authentication settings.
func (o *ServeOptions) Complete(ctx context.Context) (*Config, error) {
	hostConfig, err := loadHostConfig(o.Kubeconfig)
	if err != nil {
		return nil, err
	}
	h, err := host.New(hostConfig, o.Namespace)
	if err != nil {
		return nil, err
	}
	c := newConfig(o.Limits, fleet.Options{HostCatalog: h.Catalog})
	c.Generic.ShutdownDelayDuration, c.Generic.EnableProfiling = o.ShutdownDelay, o.Profiling
	c.Tasks = append(c.Tasks, func(ctx context.Context) { h.Configure(ctx, c.Fleet) })
	c.LeaderTasks = append(c.LeaderTasks, func(ctx context.Context) { h.WriteStatus(ctx, c.Fleet) })
	if err := o.provideCertificate(ctx, c, hostConfig); err != nil {
		return nil, err
	}
	keeper, _ := o.SecureServing.ServerCert.GeneratedCert.(*servingcert.Keeper)
	if err := o.VirtualNodes.applyTo(c, hostConfig, keeper, o.Authorization); err != nil {
		return nil, err
	}
	if err := o.applyTo(c); err != nil {
		return nil, err
	}
	if err := o.joinReplicas(ctx, c, hostConfig); err != nil {
		return nil, err
	}
	return c, o.addPodPlugins(ctx, c, hostConfig, o.PodPlugins)
}

func (o *ServeOptions) provideCertificate(ctx context.Context, c *Config, hostConfig *rest.Config) error {
	if o.CertificateSecret == "" {
		return o.SecureServing.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)})
	}
	keeper, err := servingcert.New(ctx, hostConfig, o.Namespace, o.CertificateSecret, o.Service)
	if err != nil {
		return err
	}
	o.SecureServing.ServerCert.GeneratedCert, c.Tasks = keeper, append(c.Tasks, keeper.Follow)
	c.LeaderTasks = append(c.LeaderTasks, keeper.Run)
	return nil
}

func (o *ServeOptions) applyTo(c *Config) error {
	o.Authentication.RemoteKubeConfigFile = cmp.Or(o.Authentication.RemoteKubeConfigFile, o.Kubeconfig)
	o.Authorization.RemoteKubeConfigFile = cmp.Or(o.Authorization.RemoteKubeConfigFile, o.Kubeconfig)
	if err := o.SecureServing.ApplyTo(&c.Generic.SecureServing, &c.Generic.LoopbackClientConfig); err != nil {
		return err
	}
	if err := o.Authentication.ApplyTo(&c.Generic.Authentication, c.Generic.SecureServing, c.Generic.OpenAPIConfig); err != nil {
		return err
	}
	if err := o.Authorization.ApplyTo(&c.Generic.Authorization); err != nil {
		return err
	}
	return o.Audit.ApplyTo(c.Generic)
}
