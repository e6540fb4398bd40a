package cache

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"

	"fleetlens.io/fleetlens/internal/object/podfacts"
)

// Collection is one resource's entries from all members.
type Collection struct {
	cache      *Cache
	compressor compressor
	facts      *podfacts.Finder // nil unless the resource is pods

	// writing is held by whoever changes the entries or the live numbers, and is taken before mu. Its holder may
	// read them without mu, which lets a whole list be applied to a copy of the index while readers carry on.
	writing sync.Mutex

	mu       sync.RWMutex
	index    index
	frozen   *index // a copy of index for readers, until the next change
	usage    map[string]map[string]Usage
	history  history
	watchers map[string]map[*Watcher]struct{} // by namespace
	pinned   []pinned
	live     liveNumbers
}

// Usage is how much of a collection something takes.
type Usage struct {
	Objects, Bytes int64
}

func newCollection(c *Cache, resource schema.GroupVersionResource) *Collection {
	var facts *podfacts.Finder
	if resource.GroupResource() == (schema.GroupResource{Resource: "pods"}) {
		facts = &podfacts.Finder{}
	}
	return &Collection{
		cache:      c,
		facts:      facts,
		compressor: compressor{private: resource.GroupResource() == schema.GroupResource{Resource: "secrets"}},
		index:      newIndex(),
		history:    history{overflow: map[string]*queue{}},
		usage:      map[string]map[string]Usage{},
		watchers:   map[string]map[*Watcher]struct{}{},
	}
}

// Version returns the fleet resourceVersion of an entry that the collection holds or held.
func (c *Collection) Version(e *Entry) int64 {
	return c.cache.base.Load() + e.seq
}

// Get returns the current entry for a key, or nil.
func (c *Collection) Get(key Key) *Entry {
	like := probe(key)
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.index.get(like)
}

// Copies returns every member's current entry of one name.
func (c *Collection) Copies(namespace, name string) []*Entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(c.index.scan(Range{Filter: Filter{Fields: fields.Requirements{
		{Field: FieldNamespace, Operator: selection.Equals, Value: namespace},
		{Field: FieldName, Operator: selection.Equals, Value: name},
	}}}))
}

// Usage returns what a member's entries take, in one namespace or, for "", in all.
func (c *Collection) Usage(cluster, namespace string) Usage {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.usage[cluster][namespace]
}

// Put stores a new state of an object.
func (c *Collection) Put(e *Entry) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if change, ok := c.changeTo(c.index.get(e), e, false); ok {
		c.apply(change)
	}
}

// Delete removes an object, given its last state.
func (c *Collection) Delete(last *Entry) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if before := c.index.get(last); before != nil {
		c.apply(Event{Before: before, After: last, Deleted: true})
	}
}

// Replace makes entries all that a member has in the namespaces that covers accepts. Readers see all of the
// change or none of it, and watchers see only the differences.
func (c *Collection) Replace(cluster string, covers func(namespace string) bool, entries []*Entry) {
	c.writing.Lock()
	defer c.writing.Unlock()
	entries = slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool { return !covers(e.Namespace()) })
	byKey := func(a, b *Entry) int { return a.Key().Compare(b.Key()) }
	slices.SortFunc(entries, byKey)
	entries = slices.CompactFunc(entries, func(a, b *Entry) bool { return a.Key() == b.Key() })

	var changes []Event
	before := make([]*Entry, len(entries))
	for held := range c.index.scan(Range{Cluster: cluster}) {
		if at, listed := slices.BinarySearchFunc(entries, held, byKey); listed {
			before[at] = held
		} else if covers(held.Namespace()) {
			changes = append(changes, Event{Before: held, After: held, Deleted: true})
		}
	}
	changes = slices.Grow(changes, len(entries))
	for i, e := range entries {
		if change, ok := c.changeTo(before[i], e, true); ok {
			changes = append(changes, change)
		}
	}
	c.applyAll(changes, func() { c.record(changes) })
}

// Forget drops a member's entries in the namespaces that covers accepts, although the member still has them.
// Deletions would be a lie, so whoever was following them gets ErrExpired instead.
func (c *Collection) Forget(cluster string, covers func(namespace string) bool) {
	c.writing.Lock()
	defer c.writing.Unlock()
	var changes []Event
	for held := range c.index.scan(Range{Cluster: cluster}) {
		if covers(held.Namespace()) {
			changes = append(changes, Event{Before: held, After: held, Deleted: true})
		}
	}
	c.applyAll(changes, func() { c.breakHistory(cluster, covers) })
}

// changeTo returns the change that storing e in place of before makes, if it makes one. An object that is new in a list is never
// passed over for a later state: its member would count as synced without it, and a write could go to another.
func (c *Collection) changeTo(before, e *Entry, listed bool) (Event, bool) {
	if before == e || (before != nil || !listed) && c.live.isAhead(e) {
		return Event{}, false
	}
	if e.seq != 0 { // NewEntry found it in the collection, and it has been replaced since
		again := *e
		e = &again
	}
	return Event{Before: before, After: e}, true
}

func (c *Collection) apply(change Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.index.swap(change.Before, change.stored(), nil)
	c.frozen = nil
	c.count(change)
	c.record([]Event{change})
}

// applyAll builds the next index aside, and then swaps it in and calls announce with mu held.
func (c *Collection) applyAll(changes []Event, announce func()) {
	c.mu.Lock()
	next := c.index.clone()
	c.mu.Unlock()
	var near hints
	for _, change := range changes {
		next.swap(change.Before, change.stored(), &near)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.index, c.frozen = next, nil
	for _, change := range changes {
		c.count(change)
	}
	announce()
}

// record numbers the changes, adds them to the history, and wakes their watchers.
func (c *Collection) record(changes []Event) {
	now := time.Now()
	for _, change := range changes {
		if !change.Deleted && change.Before != nil && change.Before.hash == change.After.hash {
			// Only the row is new. The object is the same, so its version is too.
			change.After.seq = change.Before.seq
			continue
		}
		change.stamp = c.nextStamp(now)
		if !change.Deleted {
			change.After.seq = change.seq
		}
		c.history.add(change)
		c.wake("", change.seq)
		if namespace := change.After.Namespace(); namespace != "" {
			c.wake(namespace, change.seq)
		}
	}
}

func (c *Collection) count(change Event) {
	var delta Usage
	if change.Before != nil {
		delta = Usage{-1, -change.Before.Size()}
	}
	if !change.Deleted {
		delta = Usage{delta.Objects + 1, delta.Bytes + change.After.Size()}
	}
	cluster := change.After.Cluster()
	if c.usage[cluster] == nil {
		c.usage[cluster] = map[string]Usage{}
	}
	usage := c.usage[cluster]
	for _, namespace := range slices.Compact([]string{"", change.After.Namespace()}) {
		sum := Usage{usage[namespace].Objects + delta.Objects, usage[namespace].Bytes + delta.Bytes}
		if usage[namespace] = sum; sum.Objects == 0 {
			delete(usage, namespace)
		}
	}
}
