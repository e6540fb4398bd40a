package member

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// NewBackoff returns the delays between attempts to reach a member, which grow to limit.
func NewBackoff(limit time.Duration) wait.Backoff {
	return wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 32, Cap: limit}
}

// RetryAfter returns how long a member asked in err to be left alone, up to five minutes.
func RetryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return min(time.Duration(seconds)*time.Second, 5*time.Minute)
}

// Pause waits for delay, or for as long as the member asked in err if that is longer. It returns false if ctx
// ends first.
func Pause(ctx context.Context, delay time.Duration, err error) bool {
	select {
	case <-time.After(max(delay, RetryAfter(err))):
		return true
	case <-ctx.Done():
		return false
	}
}

// Retry spaces the attempts at something, and logs each new cause of failure.
type Retry struct {
	ctx     context.Context
	limit   time.Duration
	message string

	backoff wait.Backoff
	resumed time.Time
	cause   string
}

// NewRetry returns a Retry whose delays grow to limit, and that logs message.
func NewRetry(ctx context.Context, limit time.Duration, message string) *Retry {
	return &Retry{ctx: ctx, limit: limit, message: message, backoff: NewBackoff(limit), resumed: time.Now()}
}

// Reset goes back to the shortest delay. So does an attempt that lasts for a minute.
func (r *Retry) Reset() { r.backoff, r.cause = NewBackoff(r.limit), "" }

// Pause waits until the next attempt is due. It returns false if the context ends first.
func (r *Retry) Pause(err error) bool {
	if time.Since(r.resumed) > time.Minute {
		r.Reset()
	}
	if r.ctx.Err() == nil && err.Error() != r.cause {
		r.cause = err.Error()
		klog.FromContext(r.ctx).Info(r.message, "cause", err)
	}
	defer func() { r.resumed = time.Now() }()
	return Pause(r.ctx, r.backoff.Step(), err)
}
