package cache

import (
	"slices"
	"sort"
	"time"
	"unsafe"
)

const (
	// HistoryAge is the longest that a change stays in the history.
	HistoryAge = 5 * time.Minute
	// historyBytes bounds, for each resource, the memory that only the history keeps in use.
	historyBytes = 16 << 20
)

// Event is one change to a collection.
type Event struct {
	// Before is nil for a new object.
	Before *Entry
	// After is the new state or, for a deletion, the last.
	After   *Entry
	Deleted bool

	seq, at int64
}

// stored returns the entry that the collection holds after the event.
func (e Event) stored() *Entry {
	if e.Deleted {
		return nil
	}
	return e.After
}

func (e Event) size() int64 {
	size := int64(unsafe.Sizeof(e))
	if e.Before != nil {
		size += e.Before.Size()
	}
	if e.Deleted && e.After != e.Before {
		size += e.After.Size()
	}
	return size
}

// history is a collection's latest changes, oldest first.
type history struct {
	events []Event
	bytes  int64
	// floor is the newest change that was dropped.
	floor int64
	gaps  []gap
}

// gap is a change to some namespaces that has no events.
type gap struct {
	seq    int64
	covers func(namespace string) bool
}

func (g gap) affects(namespace string) bool { return namespace == "" || g.covers(namespace) }

func (h *history) add(e Event) {
	h.events = append(h.events, e)
	h.bytes += e.size()
	for h.bytes > historyBytes {
		h.dropOldest()
	}
}

func (h *history) dropOldest() {
	h.floor = max(h.floor, h.events[0].seq)
	h.bytes -= h.events[0].size()
	h.events[0] = Event{}
	h.events = h.events[1:]
	if len(h.events) == 0 {
		h.events = nil
	}
}

// after returns the events that came after seq.
func (h *history) after(seq int64) []Event {
	return h.events[sort.Search(len(h.events), func(i int) bool { return h.events[i].seq > seq }):]
}

// reaches reports whether every change to a namespace after seq is still here.
func (h *history) reaches(seq int64, namespace string) bool {
	return seq >= h.floor && !slices.ContainsFunc(h.gaps, func(g gap) bool { return g.seq > seq && g.affects(namespace) })
}

func (c *Collection) breakHistory(covers func(namespace string) bool) {
	const maxGaps = 1024
	h, g := &c.history, gap{c.cache.seq.Add(1), covers}
	h.gaps = append(h.gaps, g)
	if len(h.gaps) > maxGaps {
		h.floor, h.gaps = max(h.floor, h.gaps[0].seq), h.gaps[1:]
	}
	for namespace := range c.watchers {
		if g.affects(namespace) {
			c.wake(namespace, g.seq)
		}
	}
}

// forgetVersions drops all that gives a meaning to a version, other than the entries themselves.
func (c *Collection) forgetVersions() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.history, c.pinned, c.live = history{floor: c.cache.seq.Add(1)}, nil, liveNumbers{}
	for namespace := range c.watchers {
		c.wake(namespace, c.history.floor)
	}
}

func (c *Collection) expire(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for h := &c.history; len(h.events) > 0 && h.events[0].at < now.Add(-HistoryAge).Unix(); {
		h.dropOldest()
	}
	c.pinned = slices.DeleteFunc(c.pinned, func(p pinned) bool { return now.Sub(p.used) > pinnedIdle })
}
