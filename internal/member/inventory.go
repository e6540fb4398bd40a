package member

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Inventory is the fleet's current members.
type Inventory struct {
	followers []func(context.Context, *Member)
	members   atomic.Pointer[[]*Member]

	mu     sync.Mutex
	lastID uint64
	// finished is closed, for each name, when the followers of the latest member of that name have returned.
	finished map[string]chan struct{}
}

// NewInventory returns an empty inventory. Each follower is run for every member, with a context that ends when
// it leaves. A member's followers start only after those of the one that had its name before have returned.
func NewInventory(followers ...func(context.Context, *Member)) *Inventory {
	i := &Inventory{followers: followers, finished: map[string]chan struct{}{}}
	i.members.Store(new([]*Member))
	return i
}

// Members returns the members by name. The slice must not be changed.
func (i *Inventory) Members() []*Member { return *i.members.Load() }

// Find returns the member of that name among members, which are sorted by name, or nil.
func Find(members []*Member, name string) *Member {
	at, ok := slices.BinarySearchFunc(members, name, func(m *Member, name string) int { return strings.Compare(m.Name, name) })
	if !ok {
		return nil
	}
	return members[at]
}

// Apply makes specs the fleet. Members that join now stay until a later Apply, or until ctx ends.
func (i *Inventory) Apply(ctx context.Context, specs []Spec) {
	i.mu.Lock()
	defer i.mu.Unlock()
	before := i.Members()
	var members []*Member
	for _, spec := range specs {
		m := Find(before, spec.Name)
		if m != nil && m.Spec().Target == spec.Target {
			m.configure(spec)
		} else {
			m = i.join(ctx, spec)
		}
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b *Member) int { return strings.Compare(a.Name, b.Name) })
	i.members.Store(&members)
	for _, m := range before {
		if Find(members, m.Name) != m {
			m.leave()
		}
	}
}

func (i *Inventory) join(ctx context.Context, spec Spec) *Member {
	i.lastID++
	m := newMember(ctx, i.lastID, spec)
	predecessor, finished := i.finished[m.Name], make(chan struct{})
	i.finished[m.Name] = finished
	go m.watchHealth(m.lifetime)
	go func() {
		defer close(finished)
		if predecessor != nil {
			<-predecessor
		}
		var running sync.WaitGroup
		for _, follow := range i.followers {
			running.Go(func() { follow(m.lifetime, m) })
		}
		running.Wait()
	}()
	return m
}
