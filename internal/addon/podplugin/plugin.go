// Package podplugin is one mutating pod webhook for every member, and the plugins behind it.
//
// Admission changes the pod under review and nothing else, since that pod may yet be refused. Whatever else a
// plugin does follows a watch of the member's pods. It reads a member as the reader and writes to it as User. On the
// host it writes one Secret.
package podplugin

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
)

const (
	// pluginLabel has the name of a pod's plugin.
	pluginLabel = "fleetlens.io/plugin"

	// hookLimit leaves time to reply within the registration's timeout.
	hookLimit = 8 * time.Second
	// lastWord is how long a hook whose context has ended gets to say what it was waiting for.
	lastWord = 400 * time.Millisecond
)

// Plugin serves the pods of one member that name it. Each hook gets a copy of the pod, and has hookLimit.
//
// Added, Updated and Deleted are called for one pod at a time, and again later if they fail. Changes may be merged,
// and every pod is added anew after a restart, so a hook must act on the state that it finds.
type Plugin interface {
	// Admit changes a pod that is about to be created. It has no UID, and may have no name. The call may be repeated
	// with its own result, and must then change nothing. In a dry run it must leave no trace.
	Admit(ctx context.Context, pod *corev1.Pod, dryRun bool) error
	// Added is for a pod that exists. It returns errNotAdmitted if the pod lacks what only Admit can give.
	Added(ctx context.Context, pod *corev1.Pod) error
	// Updated follows Added, when the pod changes or the plugin has asked to revisit it.
	Updated(ctx context.Context, pod *corev1.Pod) error
	// Deleted is for a pod that is gone, has run to its end, or no longer names the plugin.
	Deleted(ctx context.Context, pod *corev1.Pod) error
}

var errNotAdmitted = errors.New("the pod was created unchanged, because the webhook failed, refused its token or was not reached: create the pod again")

// builtin returns the plugins of a member, by name.
func builtin(c *cluster, hostPorts PortRange) map[string]Plugin {
	return map[string]Plugin{
		hostPortName: newHostPort(c, hostPorts),
		nodePortName: newNodePort(c),
		identityName: identity{c.member},
	}
}

// guard runs a hook, and turns its panic or its delay into an error. A hook that ignores its context is left behind.
func guard(ctx context.Context, hook func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, hookLimit)
	defer cancel()
	result := make(chan error, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				err := fmt.Errorf("it panicked: %v", value)
				klog.FromContext(ctx).Error(err, "Observed a panic in a pod plugin", "stack", string(debug.Stack()))
				result <- err
			}
		}()
		result <- hook(ctx)
	}()
	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		select {
		case err = <-result:
		case <-time.After(lastWord):
		}
	}
	switch {
	case ctx.Err() == nil:
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case err != nil:
		return fmt.Errorf("it took over %s: %w", hookLimit, err)
	}
	return fmt.Errorf("it took over %s", hookLimit)
}
