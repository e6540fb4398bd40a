package logs

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// The pause before a log is asked for again doubles from the first of these to the last.
	firstRetry, lastRetry = 100 * time.Millisecond, 8 * time.Second
	// maxAttempts is how often in a row a log may fail before that is noted. A log that will not grow is then given up.
	maxAttempts = 3
	// unlistedInterval is how often a pod that has left its feed is asked for, while it has nothing to read.
	unlistedInterval = 5 * time.Second
	// clockSlack is how much older than the request a pod may seem, by its cluster's clock, and still count as new.
	clockSlack = time.Minute
)

// readLate follows a container that was not there at the start. If its pod is new, so is all of its log. An older pod
// comes into view when its cluster is back, or when its labels change.
func (c *container) readLate(ctx context.Context) {
	close(c.caughtUp)
	if latest := c.latestRun(); latest.number >= 0 && latest.podCreated.Before(c.began.Add(-clockSlack)) {
		c.next = max(latest.number-1, 0)
		if latest.started.Before(c.began) {
			c.next, c.firstRun = latest.number, latest
		}
		c.skipToStart()
	}
	c.follow(ctx)
}

// skipToStart stands in for --tail when a log could not be read at the start, since its last lines are others by now.
func (c *container) skipToStart() {
	if c.Tail != nil && c.cursor.isEmpty() && c.cursor.floor.Before(c.began) {
		c.cursor.floor = c.began
	}
}

// follower is the state of a container's attempts to follow its log.
type follower struct {
	*container
	hasSlot bool
	// failures counts the attempts that have failed in a row, and isNoted is set once that has been said.
	failures int
	isNoted  bool
	// isRefusedByKubelet is set if the last failure came in a reply, so that another reply is no sign of recovery.
	isRefusedByKubelet bool
}

// follow reads each run as it comes, until the pod is gone or ctx ends.
func (c *container) follow(ctx context.Context) {
	f := &follower{container: c, isNoted: c.failure != nil}
	defer f.releaseSlot()
	canOpen := true
	for delay := firstRetry; f.awaitRun(ctx) && f.takeSlot(ctx); delay = min(2*delay, lastRetry) {
		began, delivered := time.Now(), c.delivered
		_, _, changed := c.pods.state(c.pod, c.source.Container)
		couldOpen := canOpen
		canOpen = false
		err := c.resume(ctx, true, func() {
			canOpen = true
			f.noteRecovery()
		})
		if errors.Is(err, errGone) || ctx.Err() != nil {
			break
		}
		// New lines, the end of an outage and a stream that lasted are all signs that the next try will work.
		if c.delivered > delivered || canOpen && (!couldOpen || time.Since(began) > maxSilence) {
			delay, f.failures = firstRetry, 0
		}
		c.hasFailed = err != nil
		f.judge(err)
		pause(ctx, wait.Jitter(delay, 0.2), changed)
	}
	if ctx.Err() == nil {
		c.deliverUnfinished(ctx)
		if f.readUpTo < c.latestRun().number || f.isNoted {
			c.lose("the pod was deleted before its log was read to the end")
		}
	}
}

func (f *follower) noteRecovery() {
	if f.isNoted && !f.isRefusedByKubelet {
		f.isNoted, f.failures = false, 0
		f.note(Note{Text: "reading again from"})
	}
}

// judge takes the outcome of an attempt.
func (f *follower) judge(err error) {
	if err == nil || errors.Is(err, errUnfinished) {
		f.failures, f.isRefusedByKubelet = 0, false
		f.noteRecovery()
		return
	}
	f.failures++
	_, f.isRefusedByKubelet = errors.AsType[kubeletError](err)
	if f.failures < maxAttempts && !apierrors.IsForbidden(err) && !errors.Is(err, errSilent) {
		return
	}
	if latest := f.latestRun(); latest.ended && (f.isRefusedByKubelet || apierrors.IsBadRequest(err)) { // its log has been removed
		if f.readUpTo < latest.number {
			f.lose(err.Error())
		}
		f.next, f.readUpTo, f.failures, f.isNoted, f.expectsOverlap = latest.number+1, latest.number, 0, false, false
	} else if !f.isNoted {
		f.isNoted = true
		f.note(Note{Text: stillTrying, Cause: err.Error(), Missing: true})
	}
}

const stillTrying = "still trying to read"

// awaitRun waits until the container has a run that has not been read to its end. It reports false if it never will.
func (f *follower) awaitRun(ctx context.Context) bool {
	for ctx.Err() == nil {
		latest, isListed, changed := f.pods.state(f.pod, f.source.Container)
		if latest.number >= f.next || latest.number >= 0 && !latest.ended { // a node that loses its containers may count anew
			return true
		}
		f.releaseSlot()
		var ask <-chan time.Time
		if !isListed {
			ask = time.After(unlistedInterval)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-ask:
			if errors.Is(f.askCluster(ctx), errGone) {
				return false
			}
		}
	}
	return false
}

// takeSlot waits until fewer than MaxStreams containers are followed. A short wait is not worth a note.
func (f *follower) takeSlot(ctx context.Context) bool {
	for patience := time.After(time.Second); !f.hasSlot; {
		select {
		case <-ctx.Done():
			return false
		case f.streams <- struct{}{}:
			f.hasSlot = true
		case <-patience:
			if !f.isNoted {
				f.isNoted = true
				f.note(Note{Text: "not following", Cause: fmt.Sprintf("the limit of %d is reached (--max-streams)", f.MaxStreams), Missing: true})
			}
			// Without this, the waiting readers of deleted pods would pile up.
			if _, isListed, _ := f.pods.state(f.pod, f.source.Container); !isListed && errors.Is(f.askCluster(ctx), errGone) {
				return false
			}
			patience = time.After(unlistedInterval)
		}
	}
	return true
}

func (f *follower) releaseSlot() {
	if f.hasSlot {
		f.hasSlot = false
		<-f.streams
	}
}
