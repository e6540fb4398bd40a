package cache

import (
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/object/resourceversion"
)

const (
	// maxLiveNumbers bounds, for each resource, the numbers kept for replies that were ahead of the cache. A
	// write with one that has been dropped gets a conflict.
	maxLiveNumbers = 4096
	// lookBack is how many of the latest changes are searched for a state that a member has just replied with.
	lookBack = 4096
)

// liveNumbers remembers the versions given to states that the cache had not seen yet.
type liveNumbers struct {
	byKey map[Key][]*liveNumber // oldest first
	order []Key
}

type liveNumber struct {
	member        uint64
	memberVersion string
	seq           int64
	// awaited is set while the member's stream is sure to deliver this state.
	awaited bool
}

// isAhead reports whether a later state than e already has a number. Then e is passed over: it would get a
// higher number than a state that replaced it, and that state is on its way.
func (l *liveNumbers) isAhead(e *Entry) bool {
	return slices.ContainsFunc(l.byKey[e.Key()], func(n *liveNumber) bool {
		return n.awaited && n.member == e.source.Member && resourceversion.Newer(n.memberVersion, e.MemberVersion())
	})
}

func (l *liveNumbers) add(key Key, n *liveNumber) {
	if l.byKey == nil {
		l.byKey = map[Key][]*liveNumber{}
	}
	if len(l.order) == maxLiveNumbers {
		oldest := l.order[0]
		l.order = l.order[1:]
		l.byKey[oldest] = l.byKey[oldest][1:]
		if len(l.byKey[oldest]) == 0 {
			delete(l.byKey, oldest)
		}
	}
	key.Namespace, key.Name = strings.Clone(key.Namespace), strings.Clone(key.Name)
	l.byKey[key] = append(l.byKey[key], n)
	l.order = append(l.order, key)
}

// BeginList must be called before a member is listed. What its replies have shown so far is in that list, unless
// it was restored from a backup, and then those states will never come.
func (c *Collection) BeginList(member uint64) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, numbers := range c.live.byKey {
		for _, n := range numbers {
			n.awaited = n.awaited && n.member != member
		}
	}
}

// Seen reports whether the cache has reached, or passed, the state in a member's reply.
func (c *Collection) Seen(reply *Entry) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	_, seen := c.placeOf(reply)
	return seen
}

// placeOf returns the number of the reply's state if the cache has held it, or else one that is below those of
// all later states, if there are any.
func (c *Collection) placeOf(reply *Entry) (seq int64, seen bool) {
	version, key := reply.MemberVersion(), reply.Key()
	consider := func(e *Entry, at int64) (exact bool) {
		if e.source.Member != reply.source.Member {
			return false
		}
		if e.MemberVersion() == version {
			seq, seen = at, true
			return true
		}
		if resourceversion.Newer(e.MemberVersion(), version) {
			seq, seen = at-1, true
		}
		return false
	}
	if held := c.index.get(reply); held != nil && (consider(held, held.seq) || !seen) {
		return seq, seen
	}
	events := c.history.events
	for _, event := range slices.Backward(events[max(0, len(events)-lookBack):]) {
		if event.After.Key() == key && consider(event.After, event.seq) {
			break
		}
	}
	return seq, seen
}

// Number returns the fleet resourceVersion for a member's reply. If the reply is ahead of the cache, it issues
// one, and sees to it that no earlier state of the object gets a higher one.
func (c *Collection) Number(reply *Entry) int64 {
	c.mu.RLock()
	seq, known := c.numberOf(reply)
	c.mu.RUnlock()
	if !known {
		c.writing.Lock()
		defer c.writing.Unlock()
		c.mu.Lock()
		defer c.mu.Unlock()
		if seq, known = c.numberOf(reply); !known {
			seq = c.cache.seq.Add(1)
			c.live.add(reply.Key(), &liveNumber{reply.source.Member, strings.Clone(reply.MemberVersion()), seq, true})
		}
	}
	return c.cache.base.Load() + seq
}

func (c *Collection) numberOf(reply *Entry) (int64, bool) {
	seq, known := c.placeOf(reply)
	if held := c.index.get(reply); known && held != nil && held.seq == seq {
		return seq, true
	}
	for _, n := range c.live.byKey[reply.Key()] {
		if n.member != reply.source.Member {
			continue
		}
		if n.memberVersion == reply.MemberVersion() {
			return n.seq, true
		}
		if n.awaited && resourceversion.Newer(n.memberVersion, reply.MemberVersion()) && (!known || n.seq <= seq) {
			seq, known = n.seq-1, true
		}
	}
	return seq, known
}

// MemberVersion returns the member's resourceVersion that a fleet resourceVersion of an object stands for. It
// fails for a number that was never this object's, and for most that are outdated; the member refuses the rest.
func (c *Collection) MemberVersion(member uint64, key Key, version int64) (string, bool) {
	seq := version - c.cache.base.Load()
	c.mu.RLock()
	defer c.mu.RUnlock()
	if held := c.index.get(probe(key)); held != nil && held.source.Member == member && held.seq == seq {
		return held.MemberVersion(), true
	}
	for _, n := range c.live.byKey[key] {
		if n.member == member && n.seq == seq {
			return n.memberVersion, true
		}
	}
	return "", false
}

// NumberList gives consecutive versions to the entries of a list that some members have answered themselves, and
// returns the next one, for the list. The entries are not stored, so the history cannot lead on from those versions.
func (c *Collection) NumberList(entries []*Entry, clusters []string, namespace string) int64 {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.cache.seq.Add(int64(len(entries)) + 1)
	for i, e := range entries {
		e.seq = last - int64(len(entries)-i)
	}
	for _, cluster := range clusters {
		c.breakHistory(cluster, func(other string) bool { return namespace == "" || other == namespace })
	}
	return c.cache.base.Load() + last
}
