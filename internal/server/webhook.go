package server

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/addon/podplugin"
)

// addPodPlugins opens the webhook's port, if there is one.
func (o *ServeOptions) addPodPlugins(ctx context.Context, c *Config, hostConfig *rest.Config, options podplugin.Options) error {
	if options.Port == 0 {
		return nil
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(o.SecureServing.BindAddress.String(), strconv.Itoa(options.Port)))
	if err != nil {
		return fmt.Errorf("--webhook-port: %w", err)
	}
	webhook, err := podplugin.New(ctx, options, c.Fleet, hostConfig, o.Namespace)
	if err != nil {
		_ = listener.Close()
		return err
	}
	listen := c.share("webhook", listener)
	c.Tasks = append(c.Tasks, func(ctx context.Context) { webhook.Serve(ctx, listen) })
	c.LeaderTasks = append(c.LeaderTasks, webhook.Lead)
	return nil
}
