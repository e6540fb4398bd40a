package podplugin

import (
	"errors"
	"net/url"

	"github.com/spf13/pflag"
)

// Options are the flags of the webhook.
type Options struct {
	// Port is 0 for no webhook.
	Port      int
	URL       string
	HostPorts PortRange
}

// NewOptions returns the defaults. The host ports lie below those of NodePort Services and of outgoing connections.
func NewOptions() Options {
	return Options{HostPorts: PortRange{First: 20000, Last: 29999}}
}

// AddFlags adds the webhook's flags.
func (o *Options) AddFlags(fs *pflag.FlagSet) {
	fs.IntVar(&o.Port, "webhook-port", o.Port,
		"Serve the pod plugins' admission webhook on this port of --bind-address. Its keys are kept in the Secret "+SecretName+" of --namespace.")
	fs.StringVar(&o.URL, "webhook-url", o.URL, "The https URL at which the members' API servers reach --webhook-port.")
	fs.Var(&o.HostPorts, "host-port-range", "The ports that the plugin host-port hands out in each member.")
}

// Validate returns what is wrong with the options.
func (o *Options) Validate() []error {
	var problem string
	switch u, err := url.Parse(o.URL); {
	case o.Port == 0 && o.URL == "":
		return nil
	case o.Port == 0 || o.URL == "":
		problem = "--webhook-port and --webhook-url need each other"
	case o.Port < 0 || o.Port > 65535:
		problem = "--webhook-port must be from 1 to 65535"
	case err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		problem = "--webhook-url must be an https URL without credentials, query or fragment, such as https://fleet.example:9443"
	default:
		return nil
	}
	return []error{errors.New(problem)}
}
