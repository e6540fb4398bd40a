// Package fairlru is a cache that users share, in which one who adds a great deal pushes out only their own entries.
package fairlru

import (
	"container/list"
	"time"
)

// Cache holds a limited number of entries, each of which has an owner. To make room it drops the least recently used
// entry if that is idle, and otherwise the least recently used of the owner who has the most. It is not safe for
// concurrent use.
type Cache[K comparable, V any] struct {
	// Evicted, if set, is called with each entry that makes room before it is idle.
	Evicted func(owner string, value V)

	limit   int
	idle    time.Duration
	entries map[K]*entry[K, V]
	// These have the most recently used entry first.
	all     list.List
	byOwner map[string]*list.List
}

type entry[K comparable, V any] struct {
	key            K
	value          V
	owner          string
	used           time.Time
	inAll, inOwner *list.Element
}

// New returns an empty cache, whose entries are idle once they have not been used for that long.
func New[K comparable, V any](limit int, idle time.Duration) *Cache[K, V] {
	return &Cache[K, V]{limit: limit, idle: idle, entries: map[K]*entry[K, V]{}, byOwner: map[string]*list.List{}}
}

// Get returns the value of a key, or the zero value, and counts as a use.
func (c *Cache[K, V]) Get(key K, now time.Time) (value V) {
	e := c.entries[key]
	if e == nil {
		return value
	}
	e.used = now
	c.all.MoveToFront(e.inAll)
	c.byOwner[e.owner].MoveToFront(e.inOwner)
	return e.value
}

// Add sets the value of a key.
func (c *Cache[K, V]) Add(owner string, key K, value V, now time.Time) {
	c.Remove(key)
	if len(c.entries) >= c.limit {
		c.makeRoom(now)
	}
	if c.byOwner[owner] == nil {
		c.byOwner[owner] = list.New()
	}
	e := &entry[K, V]{key: key, value: value, owner: owner, used: now}
	c.entries[key], e.inAll, e.inOwner = e, c.all.PushFront(e), c.byOwner[owner].PushFront(e)
}

// Remove drops a key.
func (c *Cache[K, V]) Remove(key K) {
	e := c.entries[key]
	if e == nil {
		return
	}
	delete(c.entries, key)
	c.all.Remove(e.inAll)
	c.byOwner[e.owner].Remove(e.inOwner)
	if c.byOwner[e.owner].Len() == 0 {
		delete(c.byOwner, e.owner)
	}
}

func (c *Cache[K, V]) makeRoom(now time.Time) {
	if oldest := c.all.Back().Value.(*entry[K, V]); now.Sub(oldest.used) > c.idle {
		c.Remove(oldest.key)
		return
	}
	var most *list.List
	for _, owned := range c.byOwner {
		if most == nil || owned.Len() > most.Len() {
			most = owned
		}
	}
	e := most.Back().Value.(*entry[K, V])
	c.Remove(e.key)
	if c.Evicted != nil {
		c.Evicted(e.owner, e.value)
	}
}
