package cache

import (
	"iter"
	"slices"
	"sort"
	"strings"
	"time"
	"unsafe"
)

const (
	// HistoryAge is the longest that a change stays in the history.
	HistoryAge = 5 * time.Minute
	// historyBytes bounds, for each resource, the memory that only the history keeps in use.
	historyBytes = 16 << 20
	// Changes that historyBytes pushes out are kept for their own namespace's readers, so that a busy namespace costs
	// a quiet one nothing. These bound them, for one namespace and for a whole resource.
	namespaceBytes = 256 << 10
	overflowBytes  = 4 << 20

	maxGaps = 1 << 16
)

// Event is one change to a collection.
type Event struct {
	// Before is nil for a new object.
	Before *Entry
	// After is the new state or, for a deletion, the last.
	After   *Entry
	Deleted bool

	stamp
}

// stamp is a change's place in the sequence, and its time in Unix nanoseconds.
type stamp struct{ seq, at int64 }

func (s stamp) orLater(other stamp) stamp { return stamp{max(s.seq, other.seq), max(s.at, other.at)} }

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

// Part is the part of a collection that concerns one reader. What happens outside it never expires their versions.
// The zero value is all of it.
type Part struct {
	Namespace string
	// Sees, if set, reports whether the reader sees a member's objects.
	Sees func(cluster string) bool
}

// queue is changes, oldest first.
type queue struct {
	events []Event
	bytes  int64
	// dropped is the newest change that has left the queue.
	dropped stamp
}

func (q *queue) push(e Event) {
	q.events = append(q.events, e)
	q.bytes += e.size()
}

func (q *queue) pop() Event {
	e := q.events[0]
	q.dropped, q.bytes = q.dropped.orLater(e.stamp), q.bytes-e.size()
	q.events[0] = Event{}
	q.events = q.events[1:]
	if len(q.events) == 0 {
		q.events = nil
	}
	return e
}

// history is a collection's latest changes.
type history struct {
	queue
	// overflow has, by namespace, the changes that came before those of the queue.
	overflow      map[string]*queue
	overflowTotal int64
	// expired is the newest change that has been dropped without a note of its namespace.
	expired stamp
	gaps    []gap
}

// gap is a change to some namespaces of a member that has no events.
type gap struct {
	stamp
	cluster string
	covers  func(namespace string) bool
}

func (g gap) affects(part Part) bool {
	return (part.Namespace == "" || g.covers(part.Namespace)) && (part.Sees == nil || part.Sees(g.cluster))
}

func (h *history) add(e Event) {
	h.push(e)
	for h.bytes > historyBytes {
		if oldest := h.pop(); oldest.After.Namespace() != "" {
			h.addOverflow(oldest)
		}
	}
}

func (h *history) addOverflow(e Event) {
	q := h.overflow[e.After.Namespace()]
	if q == nil {
		q = &queue{}
		h.overflow[strings.Clone(e.After.Namespace())] = q
	}
	q.push(e)
	h.overflowTotal += e.size()
	h.trimOverflow(q, namespaceBytes)
	if h.overflowTotal <= overflowBytes {
		return
	}
	// The busiest namespaces give way first. Half of the room is freed, so that this is rare.
	for limit := int64(namespaceBytes / 2); h.overflowTotal > overflowBytes/2; limit /= 2 {
		for _, q := range h.overflow {
			h.trimOverflow(q, limit)
		}
	}
}

func (h *history) trimOverflow(q *queue, limit int64) {
	for q.bytes > limit {
		h.overflowTotal -= q.pop().size()
	}
}

// after yields the changes to a namespace, or to all for "", that came after seq.
func (h *history) after(seq int64, namespace string) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for _, q := range []*queue{h.overflow[namespace], &h.queue} {
			if q == nil {
				continue
			}
			for _, e := range q.events[sort.Search(len(q.events), func(i int) bool { return q.events[i].seq > seq }):] {
				if (namespace == "" || e.After.Namespace() == namespace) && !yield(e) {
					return
				}
			}
		}
	}
}

// floor returns the newest change to a namespace that may be missing.
func (h *history) floor(namespace string) stamp {
	if namespace == "" {
		return h.expired.orLater(h.dropped)
	} else if q := h.overflow[namespace]; q != nil {
		return h.expired.orLater(q.dropped)
	}
	return h.expired
}

// reaches reports whether every change to a part after seq is still here.
func (h *history) reaches(seq int64, part Part) bool {
	later := h.gaps[sort.Search(len(h.gaps), func(i int) bool { return h.gaps[i].seq > seq }):]
	return seq >= h.floor(part.Namespace).seq && !slices.ContainsFunc(later, func(g gap) bool { return g.affects(part) })
}

// VersionAt returns a version at which a member's objects in a namespace were as they were at a time. It fails if
// the history does not go back that far.
func (c *Collection) VersionAt(t time.Time, namespace, cluster string) (int64, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	h, at := &c.history, t.UnixNano()
	seq := c.cache.seq.Load()
	for e := range h.after(0, namespace) {
		if e.at > at && e.After.Cluster() == cluster {
			seq = e.seq - 1
			break
		}
	}
	if h.floor(namespace).at > at || slices.ContainsFunc(h.gaps, func(g gap) bool { return g.at > at && g.affects(only(namespace, cluster)) }) {
		return 0, ErrExpired
	}
	return c.cache.base.Load() + seq, nil
}

// Changes returns a member's changes to a namespace after one version, up to another.
func (c *Collection) Changes(after, until int64, namespace, cluster string) ([]Event, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	seq, err := c.reach(after, only(namespace, cluster))
	if err != nil {
		return nil, err
	}
	var events []Event
	for e := range c.history.after(seq, namespace) {
		if e.After.Cluster() == cluster && c.cache.base.Load()+e.seq <= until {
			events = append(events, e)
		}
	}
	return events, nil
}

func only(namespace, cluster string) Part {
	return Part{namespace, func(other string) bool { return other == cluster }}
}

func (c *Collection) breakHistory(cluster string, covers func(namespace string) bool) {
	h, g := &c.history, gap{c.nextStamp(time.Now()), cluster, covers}
	h.gaps = append(h.gaps, g)
	if len(h.gaps) > maxGaps {
		h.expired, h.gaps = h.expired.orLater(h.gaps[0].stamp), h.gaps[1:]
	}
	for namespace := range c.watchers {
		if g.affects(Part{Namespace: namespace}) {
			c.wake(namespace, g.seq)
		}
	}
}

func (c *Collection) nextStamp(now time.Time) stamp { return stamp{c.cache.seq.Add(1), now.UnixNano()} }

// forgetVersions drops all that gives a meaning to a version, other than the entries themselves.
func (c *Collection) forgetVersions() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.history, c.pinned, c.live = history{expired: c.nextStamp(time.Now()), overflow: map[string]*queue{}}, nil, liveNumbers{}
	for namespace := range c.watchers {
		c.wake(namespace, c.history.expired.seq)
	}
}

func (c *Collection) expire(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h, oldest := &c.history, now.Add(-HistoryAge).UnixNano()
	for len(h.events) > 0 && h.events[0].at < oldest {
		h.expired = h.expired.orLater(h.pop().stamp)
	}
	for namespace, q := range h.overflow {
		for len(q.events) > 0 && q.events[0].at < oldest {
			h.overflowTotal -= q.pop().size()
		}
		if len(q.events) == 0 && q.dropped.at < oldest {
			h.expired = h.expired.orLater(q.dropped)
			delete(h.overflow, namespace)
		}
	}
	for len(h.gaps) > 0 && h.gaps[0].at < oldest {
		h.expired, h.gaps = h.expired.orLater(h.gaps[0].stamp), h.gaps[1:]
	}
	c.pinned = slices.DeleteFunc(c.pinned, func(p pinned) bool { return now.Sub(p.used) > pinnedIdle })
}
