package worker

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
)

// An earlier release wrote pods without facts, into an index that has no fields for them. A session that finds such a
// generation adds the fields, and lists the pods again while it keeps the old generation current.

var errFieldsAdded = errors.New("the index now has the fields for pods' facts")

// addFactFields reports whether the index has the fields. Without them pods are indexed all the same.
func (x *session) addFactFields() bool {
	ctx, cancel := context.WithTimeout(x.ctx, x.worker.options.heartbeat()) // the record waits meanwhile
	defer cancel()
	client, err := x.worker.store.Client()
	if err == nil {
		err = client.AddFactFields(ctx)
	}
	if err != nil && x.ctx.Err() == nil {
		klog.FromContext(ctx).Info("Cannot add the fields for pods' facts to the index's mapping, so queries still have to fetch each pod", "cause", err)
	}
	return err == nil
}

// awaitFactFields ends the session once the next one can write facts.
func (x *session) awaitFactFields() {
	for member.Pause(x.ctx, wait.Jitter(x.worker.options.AuditInterval, 0.2), nil) {
		if x.addFactFields() {
			x.end(errFieldsAdded)
			return
		}
	}
}

// followOutgoing keeps a generation current until another counts, or only a new list can be believed.
func (x *session) followOutgoing(g *generation) {
	g.cancel(g.follower.Follow(g.ctx))
	x.update(func() { x.outgoing = nil })
}
