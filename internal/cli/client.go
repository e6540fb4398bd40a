package cli

import (
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/source/kubeconfig"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// client is what a command that uses the API starts from: kubectl's connection flags, and its streams.
type client struct {
	*genericclioptions.ConfigFlags
	genericiooptions.IOStreams
	// embedded, if set, is the root of a fleet in this process, which stands in for the current context.
	embedded *rest.Config
}

func newClient(streams genericiooptions.IOStreams) *client {
	return &client{ConfigFlags: genericclioptions.NewConfigFlags(true), IOStreams: streams}
}

// root returns the config of the host, or of a local server's root. The current context may be that, or one of
// its scopes, whose name is then returned too. It refuses a context in the past, since the root is in the present.
func (c *client) root() (config *rest.Config, scope string, err error) {
	config, where, err := c.rootAndPlace()
	if err == nil && where.at != nil {
		return nil, "", onlyInThePresent("this command", where.at)
	}
	return config, where.scope, err
}

// rootAndPlace is root for a command that can look back. It must ask about the place's time, if that has one.
func (c *client) rootAndPlace() (config *rest.Config, where place, err error) {
	if config = c.embedded; config == nil {
		if config, err = c.ToRESTConfig(); err != nil {
			return nil, place{}, err
		}
	}
	config = rest.CopyConfig(config)
	if err := kubeconfig.ObeyKuberc(config); err != nil {
		return nil, place{}, err
	}
	config.WarningHandler = rest.NewWarningWriter(c.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	config.QPS, config.Burst = 50, 300 // kubectl's, since commands ask about each member
	where, err = placeOf(config.Host)
	config.Host = where.root
	return config, where, err
}

// fleet returns a clientset for root.
func (c *client) fleet() (versioned.Interface, error) {
	config, _, err := c.root()
	if err != nil {
		return nil, err
	}
	return versioned.NewForConfig(config)
}
