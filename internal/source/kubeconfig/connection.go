package kubeconfig

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl has
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/transport"

	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// connection is how one context reaches its cluster.
type connection struct {
	config *rest.Config
	// address is equal for contexts that dial the same server.
	address string
	// route is the address and the credential plugin. When it changes, the context is taken for another cluster.
	route string
	// login is equal for contexts that send the very same requests, and so cannot but reach one cluster.
	login string
	// digest changes whenever the config does.
	digest string
}

func connect(config *clientcmdapi.Config, name string, policy clientcmdapi.PluginPolicy) (*connection, error) {
	context := config.Contexts[name]
	cluster := config.Clusters[context.Cluster]
	if cluster == nil { // client-go would say that there is no configuration at all
		return nil, fmt.Errorf("its cluster %q is not in the kubeconfig", context.Cluster)
	}
	if cluster.Server == "" {
		return nil, fmt.Errorf("its cluster %q has no server", context.Cluster)
	}
	client, err := clientcmd.NewNonInteractiveClientConfig(*config, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	if err := rest.LoadTLSFiles(client); err != nil {
		return nil, err
	}
	client.CAFile, client.CertFile, client.KeyFile = "", "", ""
	client.AuthConfigPersister = inMemory{}
	server, _, err := rest.DefaultServerUrlFor(client)
	if err != nil {
		return nil, errors.New("its server is not a URL") // the error would quote a password
	}
	port := cmp.Or(server.Port(), map[string]string{"https": "443", "http": "80"}[server.Scheme])
	c := &connection{config: client, address: fmt.Sprintf("%q", []string{
		strings.ToLower(server.Hostname()), port, strings.TrimRight(server.Path, "/"), cluster.TLSServerName, cluster.ProxyURL,
	})}
	c.route = c.address
	if client.ExecProvider != nil {
		client.ExecProvider = client.ExecProvider.DeepCopy()
		client.ExecProvider.PluginPolicy = policy
		client.ExecProvider.StdinUnavailable = true // many plugins at once cannot share one terminal
		c.route += fmt.Sprintf("%q%q%q", client.ExecProvider.Command, client.ExecProvider.Args, client.ExecProvider.Env)
	}
	if _, err := rest.TLSConfigFor(client); err != nil {
		return nil, err
	}
	var errs [2]error
	c.login, errs[0] = digestOf(c.address, config.AuthInfos[context.AuthInfo], execExtension(client), client.CertData, client.KeyData, client.BearerToken)
	c.digest, errs[1] = digestOf(c.login, cluster, client.CAData)
	return c, errors.Join(errs[:]...)
}

// execExtension returns what a cluster's entry tells its credential plugin, which may choose the cluster by it.
func execExtension(config *rest.Config) any {
	if config.ExecProvider == nil {
		return nil
	}
	return config.ExecProvider.Config
}

func digestOf(values ...any) (string, error) {
	text, err := json.Marshal(values)
	return fmt.Sprintf("%x", sha256.Sum256(text)), err
}

// spec returns a member that has yet to be named, and whose requests go through wrap.
func (c *connection) spec(wrap transport.WrapperFunc) member.Spec {
	spec := member.Spec{Target: c.route, Address: c.address, Credentials: c.digest, Writes: fleetv1alpha1.WritesAny}
	if plugin := c.config.ExecProvider; plugin != nil && plugin.InteractiveMode == clientcmdapi.AlwaysExecInteractiveMode {
		spec.Problem = member.Problemf(member.ReasonLoginRequired,
			"it needs an interactive login: if %s remembers one, set its interactiveMode to IfAvailable and log in with kubectl", plugin.Command)
		return spec
	}
	c.config.Wrap(wrap)
	spec.Reader, spec.Actor = c.config, c.config
	return spec
}

// inMemory keeps an auth provider from writing the tokens that it renews to the user's kubeconfig.
type inMemory struct{}

func (inMemory) Persist(map[string]string) error { return nil }
