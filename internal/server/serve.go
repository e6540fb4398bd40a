package server

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"time"

	genericserver "k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	cliflag "k8s.io/component-base/cli/flag"

	"fleetlens.io/fleetlens/internal/addon/podplugin"
	"fleetlens.io/fleetlens/internal/addon/virtualnode"
	"fleetlens.io/fleetlens/internal/agent/hub"
	"fleetlens.io/fleetlens/internal/api/apiservice"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member/provider"
	"fleetlens.io/fleetlens/internal/server/servingcert"
	"fleetlens.io/fleetlens/internal/source/host"
)

// ServeOptions are the flags of a server that is registered with a host.
type ServeOptions struct {
	Kubeconfig    string
	Namespace     string
	ProviderFile  string
	ShutdownDelay time.Duration
	Limits        Limits
	History       HistoryOptions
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
		History:        NewHistoryOptions(),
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
	addProviderFlag(fs, &o.ProviderFile)
	fs.DurationVar(&o.ShutdownDelay, "shutdown-delay-duration", o.ShutdownDelay,
		"How long to go on serving after a signal to stop, while /readyz fails.")
	fs.BoolVar(&o.Profiling, "profiling", o.Profiling, "Serve /debug/pprof to those whom the host allows.")
	o.Replicas.AddFlags(sets.FlagSet("replicas"))
	o.Limits.AddFlags(sets.FlagSet("limits"))
	o.History.AddFlags(sets.FlagSet("history"))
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
	return errors.Join(slices.Concat(o.Limits.Validate(), o.History.Validate(), o.validateReplicas(), o.VirtualNodes.Validate(), o.SecureServing.Validate(),
		o.Authentication.Validate(), o.Authorization.Validate(), o.Audit.Validate(), o.PodPlugins.Validate())...)
}

// Complete wires the server. It opens the ports, and reads the host's authentication settings.
func (o *ServeOptions) Complete(ctx context.Context) (*Config, error) {
	plugins, err := provider.Load(o.ProviderFile)
	if err != nil {
		return nil, err
	}
	hostConfig, err := loadHostConfig(o.Kubeconfig)
	if err != nil {
		return nil, err
	}
	agents := hub.New(hostConfig, o.Namespace)
	h, err := host.New(hostConfig, o.Namespace, agents, plugins)
	if err != nil {
		return nil, err
	}
	recorder := o.History.recorder(nil)
	f := fleet.New(fleet.Options{Ingester: o.Limits.ingest(recorder), HostCatalog: h.Catalog})
	privileged := fleet.Privilege(f)
	c := &Config{
		Fleet: f, Proxy: o.Limits.Proxy, history: recorder, agents: agents,
		Tasks: []task{func(ctx context.Context) { h.Configure(ctx, f) }},
		LeaderTasks: []task{
			func(ctx context.Context) { h.WriteStatus(ctx, privileged) },
			func(ctx context.Context) { h.RenewTokens(ctx, privileged.Members) },
			agents.Lead,
		},
	}

	var alsoTrust func(context.Context, []byte) error
	if o.VirtualNodes.Enabled {
		controller, webhook, err := o.VirtualNodes.build(hostConfig, privileged)
		if err != nil {
			return nil, err
		}
		c.LeaderTasks, alsoTrust = append(c.LeaderTasks, controller.Run), webhook.Trust
		c.Handlers = map[string]http.Handler{virtualnode.WebhookPath: webhook}
		o.Authorization.WithAlwaysAllowPaths(virtualnode.WebhookPath) // a host sends a webhook no credentials
	}
	if o.CertificateSecret != "" {
		keeper, err := servingcert.New(ctx, hostConfig, o.Namespace, o.CertificateSecret, o.Service)
		if err != nil {
			return nil, err
		}
		keeper.AlsoPublish, o.SecureServing.ServerCert.GeneratedCert = alsoTrust, keeper
		c.Tasks, c.LeaderTasks = append(c.Tasks, keeper.Follow), append(c.LeaderTasks, keeper.Run)
	}
	c.Generic, err = o.generic(f)
	if err != nil {
		return nil, err
	}
	c.replication, err = o.joinReplicas(ctx, c.Generic, privileged, hostConfig)
	if err != nil {
		return nil, err
	}
	if o.PodPlugins.Port != 0 {
		listener, err := listen("--webhook-port", o.SecureServing.BindAddress, o.PodPlugins.Port)
		if err != nil {
			return nil, err
		}
		webhook, err := podplugin.New(ctx, o.PodPlugins, privileged, hostConfig, o.Namespace)
		if err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		serve := c.replication.share("webhook", listener)
		c.Tasks = append(c.Tasks, func(ctx context.Context) { webhook.Serve(ctx, serve) })
		c.LeaderTasks = append(c.LeaderTasks, webhook.Lead)
	}
	return c, nil
}

// generic opens the secure port, and delegates authentication and authorization to the host.
func (o *ServeOptions) generic(f *fleet.Fleet) (*genericserver.Config, error) {
	c := newGeneric(o.Limits, f)
	c.ShutdownDelayDuration, c.EnableProfiling = o.ShutdownDelay, o.Profiling
	o.Authentication.RemoteKubeConfigFile = cmp.Or(o.Authentication.RemoteKubeConfigFile, o.Kubeconfig)
	o.Authorization.RemoteKubeConfigFile = cmp.Or(o.Authorization.RemoteKubeConfigFile, o.Kubeconfig)
	if o.CertificateSecret == "" {
		if err := o.SecureServing.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)}); err != nil {
			return nil, err
		}
	}
	if err := o.SecureServing.ApplyTo(&c.SecureServing, &c.LoopbackClientConfig); err != nil {
		return nil, err
	}
	if err := o.Authentication.ApplyTo(&c.Authentication, c.SecureServing, c.OpenAPIConfig); err != nil {
		return nil, err
	}
	rememberCertificates(c)
	if err := o.Authorization.ApplyTo(&c.Authorization); err != nil {
		return nil, err
	}
	return c, o.Audit.ApplyTo(c)
}
