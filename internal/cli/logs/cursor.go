package logs

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxStamps is how many of the latest timestamps a cursor remembers, at the least.
const maxStamps = 128

// cursor is how far a container's log has been read, over all its runs.
//
// The kubelet can only start at a whole second, so a resumed log repeats lines. The last line's time is not enough to
// tell which: lines can share a time, and those of standard output and standard error can be slightly out of order.
type cursor struct {
	// floor is the time before which no line is wanted, or all have been read.
	floor time.Time
	// stamps counts the lines that were read at each of the latest times, in order of time.
	stamps []stamp
	// first is the first line that was read. Lines before it were left out on purpose, even if they share its time.
	first Line
	// last is the line that was read last. What follows it in a reply is new, whatever its time.
	last Line
}

type stamp struct {
	time  time.Time
	lines int
}

func findStamp(stamps []stamp, at time.Time) (int, bool) {
	return slices.BinarySearchFunc(stamps, at, func(s stamp, at time.Time) int { return s.time.Compare(at) })
}

func (c *cursor) isEmpty() bool { return len(c.stamps) == 0 }

func (c *cursor) add(line Line) {
	if c.isEmpty() {
		c.first = line
	}
	c.last = line
	i, found := findStamp(c.stamps, line.Time)
	if !found {
		c.stamps = slices.Insert(c.stamps, i, stamp{time: line.Time})
	}
	c.stamps[i].lines++
	if len(c.stamps) > 2*maxStamps {
		c.stamps = slices.Delete(c.stamps, 0, maxStamps)
		if oldest := c.stamps[0].time; oldest.After(c.floor) { // a lower floor would take forgotten lines for new ones
			c.floor = oldest
		}
	}
}

// newest returns the latest time that was read, or zero.
func (c *cursor) newest() time.Time {
	if c.isEmpty() {
		return time.Time{}
	}
	return c.stamps[len(c.stamps)-1].time
}

// horizon returns the time before which no new line is expected. It goes back a second for lines that are out of order.
func (c *cursor) horizon() time.Time {
	if back := c.newest().Add(-time.Second); back.After(c.floor) {
		return back
	}
	return c.floor
}

// isSetBack reports whether the node's clock has been set back, and has not yet made up for it.
func (c *cursor) isSetBack() bool { return !c.last.Time.IsZero() && c.last.Time.Before(c.horizon()) }

// since returns where the kubelet should start, or nil for the beginning.
func (c *cursor) since() *metav1.Time {
	since := c.horizon()
	if c.isSetBack() {
		since = c.last.Time.Add(-time.Second)
	}
	if since.IsZero() {
		return nil
	}
	return &metav1.Time{Time: since.Truncate(time.Second)}
}

// replay tells, for one reply of the kubelet, the lines that were read before from those that are new.
type replay struct {
	cursor
	// seeksFirst is set while the reply may still be before the cursor's first line.
	seeksFirst bool
	// overlaps is set once the reply has repeated a line, which shows that nothing is missing in between.
	overlaps bool
	// isPast is set once the reply has gone beyond the cursor.
	isPast bool
}

// replay starts on a reply that was asked for with since.
func (c *cursor) replay(since *metav1.Time) *replay {
	r := &replay{cursor: *c, seeksFirst: !c.isEmpty() && (since == nil || !c.first.Time.Before(since.Time))}
	r.stamps = slices.Clone(c.stamps)
	return r
}

func (r *replay) isNew(line Line) bool {
	i, found := findStamp(r.stamps, line.Time)
	// The log of a later run does not have the first line, and starts with a later one.
	if found && (line.Time.After(r.first.Time) || line.Time.Equal(r.first.Time) && line.Text == r.first.Text) {
		r.seeksFirst = false
	}
	if r.isSetBack() && line.Time.Equal(r.last.Time) && line.Text == r.last.Text && !r.isPast { // its stamp may be forgotten
		r.isPast, r.overlaps = true, true
		if found {
			r.stamps[i].lines--
		}
		return false
	}
	r.overlaps = r.overlaps || found
	if line.Time.After(r.newest()) && !line.Time.Before(r.floor) {
		r.isPast = true
		return true
	} else if r.seeksFirst && !r.isPast {
		return false
	}
	if found && r.stamps[i].lines > 0 {
		r.stamps[i].lines--
		return false
	}
	// A node's clock may be set back, and some nodes give no times at all.
	return r.isPast || !line.Time.Before(r.floor) || line.Time.IsZero() && r.newest().IsZero()
}
