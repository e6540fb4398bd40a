package worker

import (
	"context"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
)

// audit has the stream listed again if the index has more or fewer objects than it was sent, as after the loss of
// one shard.
func (x *session) audit() {
	// One miss proves nothing: after a takeover the index is ahead of the watch for a moment.
	var suspect *generation
	for delay := x.worker.options.AuditInterval; member.Pause(x.ctx, wait.Jitter(delay, 0.2), nil); {
		x.mu.Lock()
		g := x.active
		current := g != nil && g.complete && g.problem == nil
		x.mu.Unlock()
		delay = x.worker.options.AuditInterval
		if !current {
			continue
		}
		found, sent, err := g.count()
		switch {
		case err != nil:
			klog.FromContext(x.ctx).V(1).Info("Cannot count the stream's objects", "cause", err)
		case found == sent:
			suspect = nil
		case suspect == g:
			// The numbers stay out of the record, which callers read who may see only one namespace.
			klog.FromContext(x.ctx).Info("The audit has failed", "found", found, "sent", sent)
			g.cancel(errMiscount)
		default:
			suspect, delay = g, min(delay, x.worker.options.heartbeat())
		}
	}
}

// count holds changes back, and refreshes the index, only if the numbers differ without that.
func (g *generation) count() (found, sent int64, err error) {
	x := g.session
	client, err := x.worker.store.Client()
	if err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithTimeout(g.ctx, x.worker.options.LeaseDuration)
	defer cancel()
	if found, err = client.Count(ctx, g.ID); err != nil || found == g.reached().objects {
		return found, found, err
	}
	g.changing.Lock()
	defer g.changing.Unlock()
	if _, err := g.settle(ctx); err != nil {
		return 0, 0, err
	}
	if err := client.Refresh(ctx); err != nil {
		return 0, 0, err
	}
	if found, err = client.Count(ctx, g.ID); err != nil {
		return 0, 0, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if g.uncounted {
		g.objects, g.uncounted = found, false
	}
	return found, g.objects, nil
}
