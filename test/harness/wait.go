package harness

import (
	"context"
	"fmt"
	"testing"
	"time"
)

// Timeout is how long Eventually, and helpers that wait for their own effect, keep trying.
const Timeout = time.Minute

// Wait calls check until it returns nil. When the time is up, it returns check's last complaint.
func Wait(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s", timeout))
	defer cancel()
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		// A check that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		case <-time.After(pause):
		}
	}
}

// Eventually fails the test unless check returns nil within Timeout.
func Eventually(t testing.TB, check func(context.Context) error) {
	t.Helper()
	EventuallyWithin(t, Timeout, check)
}

// EventuallyWithin fails the test unless check returns nil in time. It works in a test's cleanup too.
func EventuallyWithin(t testing.TB, timeout time.Duration, check func(context.Context) error) {
	t.Helper()
	Must(t, Wait(context.WithoutCancel(t.Context()), timeout, check))
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
