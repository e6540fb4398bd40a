package server

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/addon/virtualnode"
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

func (o *VirtualNodeOptions) build(host *rest.Config, f virtualnode.Fleet) (*virtualnode.Controller, *virtualnode.Webhook, error) {
	defaults, err := o.defaults()
	if err != nil {
		return nil, nil, err
	}
	controller, err := virtualnode.NewController(host, f, defaults)
	webhook, webhookErr := virtualnode.NewWebhook(host, defaults)
	return controller, webhook, cmp.Or(err, webhookErr)
}
