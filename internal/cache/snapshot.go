package cache

import (
	"iter"
	"slices"
	"time"
)

const (
	maxPinned  = 16
	pinnedIdle = time.Minute
)

// Snapshot is a collection as it was at one version. It never changes, and blocks no one.
type Snapshot struct {
	Version int64
	index   index
}

type pinned struct {
	Snapshot
	namespace string
	used      time.Time
}

// Scan yields the entries in a range, in key order.
func (s Snapshot) Scan(r Range) iter.Seq[*Entry] { return s.index.scan(r) }

// Get returns the entry for a key, or nil.
func (s Snapshot) Get(key Key) *Entry { return s.index.get(probe(key)) }

// Any reports whether the range has an entry.
func (s Snapshot) Any(r Range) bool {
	for range s.Scan(r) {
		return true
	}
	return false
}

// Snapshot returns the collection as it is now.
func (c *Collection) Snapshot() Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.frozen == nil {
		frozen := c.index.clone()
		c.frozen = &frozen
	}
	return Snapshot{c.cache.Version(), *c.frozen}
}

// SnapshotAt returns a snapshot in which a part of the collection is as it was at a version.
func (c *Collection) SnapshotAt(version int64, part Part) (Snapshot, error) {
	c.mu.Lock()
	if p := c.findPinned(version, part.Namespace); p != nil {
		defer c.mu.Unlock()
		return p.Snapshot, nil
	}
	seq, err := c.reach(version, part)
	if err != nil {
		c.mu.Unlock()
		return Snapshot{}, err
	}
	past, since := c.index.clone(), slices.Collect(c.history.after(seq, part.Namespace))
	c.mu.Unlock()
	past.undo(since)
	return Snapshot{version, past}, nil
}

// Undo returns a snapshot without some of the changes that led to it. It must not be pinned.
func (c *Collection) Undo(s Snapshot, changes []Event) Snapshot {
	c.mu.Lock() // a clone marks the original
	s.index = s.index.clone()
	c.mu.Unlock()
	s.index.undo(changes)
	return s
}

func (x *index) undo(changes []Event) {
	for _, event := range slices.Backward(changes) {
		x.swap(x.get(event.After), event.Before, nil)
	}
}

// Pin keeps a snapshot at hand for the next page of a list, which spares SnapshotAt a walk through the history.
func (c *Collection) Pin(s Snapshot, namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Other readers will get it, so it must be right for every member.
	if _, err := c.reach(s.Version, Part{Namespace: namespace}); c.findPinned(s.Version, namespace) != nil || err != nil {
		return
	}
	if len(c.pinned) == maxPinned {
		slices.SortFunc(c.pinned, func(a, b pinned) int { return b.used.Compare(a.used) })
		c.pinned = c.pinned[:maxPinned-1]
	}
	c.pinned = append(c.pinned, pinned{s, namespace, time.Now()})
}

func (c *Collection) findPinned(version int64, namespace string) *pinned {
	for i := range c.pinned {
		if p := &c.pinned[i]; p.Version == version && p.namespace == namespace {
			p.used = time.Now()
			return p
		}
	}
	return nil
}

// reach returns the place of a version in the sequence, if the history goes back that far.
func (c *Collection) reach(version int64, part Part) (int64, error) {
	seq := version - c.cache.base.Load()
	if seq > c.cache.seq.Load() || !c.history.reaches(seq, part) {
		return 0, ErrExpired
	}
	return seq, nil
}
