package logs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A follower prints the backlog without the logs that are still being read, once none of them has brought a line for
// backlogStall, or after backlogWait in all.
const backlogStall, backlogWait = 3 * time.Second, 30 * time.Second

// quietWait is how long the wait for the backlog goes unremarked.
const quietWait = 5 * time.Second

// readFromStart reads what a container has at the start, and then follows it if that was asked for.
func (c *container) readFromStart(ctx context.Context) {
	c.firstRun = c.latestRun()
	c.next = max(c.firstRun.number, 0)
	c.hasLog = c.firstRun.number >= 0 && (!c.Previous || c.firstRun.hasPrevious)
	if c.hasLog {
		c.failure = c.readBacklog(ctx)
	} else if !c.Previous {
		c.note(Note{Text: "no log yet from", Cause: c.firstRun.waiting})
	}
	if c.failure != nil && ctx.Err() == nil {
		c.note(Note{Text: c.failureText(), Cause: c.failure.Error(), Missing: true})
		c.skipToStart()
	}
	close(c.caughtUp)
	if c.Follow {
		c.follow(ctx)
	}
}

func (c *container) failureText() string {
	switch {
	case c.Follow:
		return stillTrying
	case c.delivered > 0:
		return "lines are missing from"
	}
	return "cannot read"
}

// readBacklog tries again for as long as that brings lines.
func (c *container) readBacklog(ctx context.Context) error {
	defer c.reads.take(c.source.Cluster)()
	for failures := 1; ; failures++ {
		delivered := c.delivered
		var err error
		if c.cursor.isEmpty() || c.Previous {
			err = c.readOnce(ctx)
		} else {
			err = c.resume(ctx, false, func() {})
		}
		if c.delivered > delivered {
			failures = 0
		}
		switch {
		case err == nil:
			c.finish(c.firstRun)
			return nil
		case c.Follow && (errors.Is(err, errUnfinished) || errors.Is(err, errGone)): // following settles both
			return nil
		case failures >= maxAttempts || isLasting(err) || !pause(ctx, firstRetry<<failures, nil):
			if !c.Follow {
				c.deliverUnfinished(ctx)
			}
			return err
		}
	}
}

// isLasting reports whether a second try would only cost time.
func isLasting(err error) bool {
	return apierrors.IsForbidden(err) || errors.Is(err, errSilent) || errors.Is(err, errGone)
}

// awaitBacklog waits for the lines that the containers had at the start. It fails if none of the logs could be read,
// unless they are followed and may yet be.
func (c *collection) awaitBacklog(ctx context.Context, containers []*container) error {
	defer time.AfterFunc(quietWait, func() { c.noteWait(containers) }).Stop()
	var tick <-chan time.Time
	if c.Follow {
		tick = time.Tick(backlogStall / 10)
	}
	began, progress, isPatient := time.Now(), int64(0), true
	progressed := began
	var failure error
	hasHope := false
	for _, reader := range containers {
		for isPatient && !reader.isCaughtUp() {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-reader.caughtUp:
			case <-tick:
				if now := c.backlog.progress.Load(); now > progress {
					progress, progressed = now, time.Now()
				}
				isPatient = time.Since(progressed) < backlogStall && time.Since(began) < backlogWait
			}
		}
		switch {
		case !reader.isCaughtUp():
			hasHope = true
			reader.note(Note{Text: "earlier lines will come out of order from", Cause: "the log is slow to answer"})
		case reader.failure != nil && (c.Follow && apierrors.IsForbidden(reader.failure) || !c.Follow && reader.delivered == 0):
			failure = reader.failure
		case reader.hasLog:
			hasHope = true
		}
	}
	if failure != nil && !hasHope && ctx.Err() == nil {
		return fmt.Errorf("no log could be read: %w", failure)
	}
	// Lines that were written while the slowest backlog was read are still on their way, and belong in this merge.
	if c.Follow {
		pause(ctx, window, nil)
	}
	return ctx.Err()
}

// noteWait says why nothing has been printed yet.
func (c *collection) noteWait(containers []*container) {
	var clusters []string
	for _, reader := range containers {
		if !reader.isCaughtUp() {
			clusters = append(clusters, reader.source.Cluster)
		}
	}
	if left := len(clusters); left > 0 {
		c.notes.add(Note{Text: fmt.Sprintf("waiting for %d of %d logs, from %s", left, len(containers), some(slices.Compact(clusters)))})
	}
}

func (c *container) isCaughtUp() bool {
	select {
	case <-c.caughtUp:
		return true
	default:
		return false
	}
}
