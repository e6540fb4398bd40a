package provider

import (
	"context"
	"net/http"
	"time"

	clientauthenticationv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
)

const (
	runTimeout = 30 * time.Second
	// runsAtOnce is for each plugin, which may take 100 MB, and which every member needs when the server starts.
	runsAtOnce = 4
)

// Plugins are those of a file, by name.
type Plugins map[string]*Plugin

// Plugin gives members' transports the tokens of one provider.
type Plugin struct {
	provider Provider
	turns    chan struct{}
	// shared serves every member if the plugin is not told which one it runs for.
	shared *source
}

// Load reads a file. For an empty path there are no plugins.
func Load(path string) (Plugins, error) {
	providers, err := ReadFile(path)
	plugins := Plugins{}
	for _, provider := range providers {
		p := &Plugin{provider: provider, turns: make(chan struct{}, runsAtOnce)}
		p.shared = p.newSource(nil)
		plugins[provider.Name] = p
	}
	return plugins, err
}

// Authenticate has a config send the plugin's tokens. The caller answers for the config's server being one that may have them.
func (p *Plugin) Authenticate(config *rest.Config, proxyURL string) {
	s := p.shared
	if p.provider.ExecConfig.ProvideClusterInfo {
		s = p.newSource(&clientauthenticationv1.Cluster{
			Server: config.Host, TLSServerName: config.ServerName, CertificateAuthorityData: config.CAData, ProxyURL: proxyURL,
		})
	}
	config.Wrap(func(base http.RoundTripper) http.RoundTripper { return s.transport(base) })
}

func (p *Plugin) newSource(cluster *clientauthenticationv1.Cluster) *source {
	return &source{name: p.provider.Name, run: func() (credential, error) {
		p.turns <- struct{}{}
		defer func() { <-p.turns }()
		// No request owns a run: its token is for all that follow.
		ctx, cancel := context.WithTimeout(context.Background(), runTimeout)
		defer cancel()
		return p.provider.run(ctx, cluster)
	}}
}
