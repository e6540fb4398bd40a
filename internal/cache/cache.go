// Package cache holds the members' objects as compressed, immutable entries, with indexes, snapshots and a
// history of changes. It numbers every change: those numbers are the fleet's resourceVersions. It does no I/O,
// and knows nothing of users.
package cache

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"fleetlens.io/fleetlens/internal/object/resourceversion"
)

// ErrExpired means that a version is not, or no longer, in the history.
var ErrExpired = errors.New("the version is no longer in the history")

// Cache is a collection for each resource, and the one sequence that numbers all their changes.
type Cache struct {
	base atomic.Int64
	seq  atomic.Int64

	mu          sync.RWMutex
	collections map[schema.GroupVersionResource]*Collection
}

// New returns an empty cache whose versions are above those of any that started before now.
func New(now time.Time) *Cache {
	c := &Cache{collections: map[schema.GroupVersionResource]*Collection{}}
	c.base.Store(max(now.UnixMicro(), resourceversion.Min))
	return c
}

// Version returns the newest version issued.
func (c *Cache) Version() int64 {
	return c.base.Load() + c.seq.Load()
}

// Mark issues a version that belongs to no object, to tell what came before a moment from what came after.
func (c *Cache) Mark() int64 {
	return c.base.Load() + c.seq.Add(1)
}

// Base returns the number that all of the cache's versions count from.
func (c *Cache) Base() int64 { return c.base.Load() }

// Rebase gives every entry a new version, above base, which must be above all that have been served. Watches end,
// and no version from before is accepted again. A reader that is under way may mix the old numbers with the new,
// so its answer must reach nobody.
func (c *Cache) Rebase(base int64) {
	c.base.Store(base)
	for _, collection := range c.all() {
		collection.forgetVersions()
	}
}

func (c *Cache) all() []*Collection {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.collections))
}

// Collection returns a resource's collection, which may be empty.
func (c *Cache) Collection(resource schema.GroupVersionResource) *Collection {
	c.mu.RLock()
	collection := c.collections[resource]
	c.mu.RUnlock()
	if collection != nil {
		return collection
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.collections[resource] == nil {
		c.collections[resource] = newCollection(c, resource)
	}
	return c.collections[resource]
}

// Run lets go of old history and idle snapshots until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	wait.Until(func() {
		for _, collection := range c.all() {
			collection.expire(time.Now())
		}
	}, 10*time.Second, ctx.Done())
}
