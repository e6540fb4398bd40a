package logs

import (
	"context"
	"slices"
	"time"
)

const (
	// window is how long a live line waits for earlier lines of other containers.
	window = 500 * time.Millisecond
	// windowMemory is how much may wait. Beyond it, lines are handed on early.
	windowMemory = 16 << 20
)

type liveLine struct {
	Line
	// order is the line's time, or that of a line before it in its container if that is later. Sorting by it keeps
	// each container's own order.
	order   time.Time
	arrived time.Time
}

// mergeLive hands on lines in order of time, as far as they arrive within the window of each other, until ctx ends.
// The wait is counted from a line's arrival, so neither a silent container nor a node's wrong clock holds up the others.
func mergeLive(ctx context.Context, lines <-chan liveLine, out Output) error {
	var waiting []liveLine
	var tick <-chan time.Time
	for size := 0; ; {
		now := time.Time{}
		select {
		case line := <-lines:
			line.arrived = time.Now()
			if waiting, size = append(waiting, line), size+line.size(); tick == nil {
				tick = time.After(window / 5)
			}
			if size < windowMemory {
				continue
			}
		case now = <-tick:
		case <-ctx.Done():
		}
		var due []Line
		due, waiting = takeDue(waiting, now)
		for _, line := range due {
			size -= line.size()
		}
		if len(due) > 0 {
			if err := out.Lines(due); err != nil {
				return err
			}
		}
		if ctx.Err() != nil && len(waiting) == 0 {
			return ctx.Err()
		}
		if tick = nil; len(waiting) > 0 {
			tick = time.After(window / 5)
		}
	}
}

// takeDue splits off the lines that have waited long enough, which is all of them if now is zero. A line also waits
// for the earlier ones that came after it, but only for one more window.
func takeDue(waiting []liveLine, now time.Time) (due []Line, rest []liveLine) {
	slices.SortStableFunc(waiting, func(a, b liveLine) int { return a.order.Compare(b.order) })
	rest = waiting[:0]
	for _, line := range waiting {
		if waited := now.Sub(line.arrived); now.IsZero() || waited >= 2*window || waited >= window && len(rest) == 0 {
			due = append(due, line.Line)
		} else {
			rest = append(rest, line)
		}
	}
	clear(waiting[len(rest):])
	return due, rest
}
