package server

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/addon/virtualnode"
	"fleetlens.io/fleetlens/internal/server/servingcert"
)

// VirtualNodeOptions are the flags of virtual nodes.
type VirtualNodeOptions struct {
	Enabled        bool
	PendingTimeout time.Duration
	Limits         map[string]string
}

// NewVirtualNodeOptions returns the defaults.
func NewVirtualNodeOptions() VirtualNodeOptions {
	return VirtualNodeOptions{PendingTimeout: 5 * time.Minute}
}

// AddFlags adds the flags.
func (o *VirtualNodeOptions) AddFlags(fs *pflag.FlagSet) {
	fs.BoolVar(&o.Enabled, "virtual-nodes", o.Enabled, "Make a Node of each VirtualNode, and run its pods in the member.")
	fs.DurationVar(&o.PendingTimeout, "virtual-node-pending-timeout", o.PendingTimeout, "The pendingTimeout of a new VirtualNode that has none.")
	fs.StringToStringVar(&o.Limits, "virtual-node-limits", o.Limits,
		"The limits of a new VirtualNode, for the resources that it does not name, such as cpu=8,memory=32Gi.")
}

// Validate returns what is wrong with the options.
func (o *VirtualNodeOptions) Validate() []error {
	_, err := o.defaults()
	return []error{err}
}

func (o *VirtualNodeOptions) defaults() (virtualnode.Defaults, error) {
	if o.PendingTimeout < time.Second {
		return virtualnode.Defaults{}, errors.New("--virtual-node-pending-timeout must be at least 1s")
	}
	limits, err := virtualnode.ParseLimits(o.Limits)
	if err != nil {
		return virtualnode.Defaults{}, fmt.Errorf("--virtual-node-limits: %w", err)
	}
	return virtualnode.Defaults{PendingTimeout: o.PendingTimeout, Limits: limits}, nil
}

// applyTo takes the keeper of a server that issues its own certificate, or nil.
func (o *VirtualNodeOptions) applyTo(c *Config, host *rest.Config, keeper *servingcert.Keeper, authorization *genericoptions.DelegatingAuthorizationOptions) error {
	if !o.Enabled {
		return nil
	}
	defaults, err := o.defaults()
	if err != nil {
		return err
	}
	controller, err := virtualnode.NewController(host, c.Fleet, defaults)
	if err != nil {
		return err
	}
	webhook, err := virtualnode.NewWebhook(host, defaults)
	if err != nil {
		return err
	}
	c.LeaderTasks = append(c.LeaderTasks, controller.Run)
	c.Handlers[virtualnode.WebhookPath] = webhook
	authorization.WithAlwaysAllowPaths(virtualnode.WebhookPath) // a host sends a webhook no credentials
	if keeper != nil {
		keeper.AlsoPublish = webhook.Trust
	}
	return nil
}
