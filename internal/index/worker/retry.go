package worker

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
)

// retry spaces the attempts at something, and logs each new cause of failure.
type retry struct {
	ctx     context.Context
	limit   time.Duration
	message string

	step  func() time.Duration
	began time.Time
	cause string
}

func newRetry(ctx context.Context, limit time.Duration, message string) *retry {
	r := &retry{ctx: ctx, limit: limit, message: message, began: time.Now()}
	r.reset()
	return r
}

func (r *retry) reset() {
	backoff := member.NewBackoff(r.limit)
	r.step, r.cause = backoff.Step, ""
}

// pause returns false if the context ends first.
func (r *retry) pause(err error) bool {
	if time.Since(r.began) > time.Minute {
		r.reset()
	}
	if r.ctx.Err() == nil && err.Error() != r.cause {
		r.cause = err.Error()
		klog.FromContext(r.ctx).Info(r.message, "cause", err)
	}
	defer func() { r.began = time.Now() }()
	return member.Pause(r.ctx, r.step(), err)
}
