package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"fleetlens.io/fleetlens/internal/member/discovery"
)

const (
	// maxMarkBytes bounds a set of Marks as JSON, since it travels in an annotation.
	maxMarkBytes = 64 << 10
	// maxCatchUp ends the wait for a version that will never come, because the member was restored from a backup.
	maxCatchUp = 2 * time.Minute
)

var errBehind = errors.New("this replica has just taken over, and has yet to see changes that the last one saw")

// Marks is what one replica tells another about its streams: the member's version of the last change in each, by
// "group/version/resource/namespace" and then by member.
type Marks map[string]map[string]uint64

// position is how far a stream has come, for those who cannot read its version. A version that is no number is 0.
type position struct {
	reached atomic.Uint64
	// changed is the version of the last event. Unlike that of a list or a bookmark, every replica gets to see it.
	changed   atomic.Uint64
	changedAt atomic.Int64
	goal      atomic.Pointer[catchUpTarget]
}

type catchUpTarget struct {
	version uint64
	since   time.Time
}

func (p *position) reach(version string) {
	number, _ := strconv.ParseUint(version, 10, 64)
	p.reached.Store(number)
}

func (p *position) change(version string) {
	p.reach(version)
	p.changed.Store(p.reached.Load())
	p.changedAt.Store(time.Now().UnixMicro())
}

// beginList forgets versions that the member may no longer have. A new list has all that anyone has seen.
func (p *position) beginList() {
	p.changed.Store(0)
	p.goal.Store(nil)
}

// behindSince returns when the stream was found to be behind another replica's, or zero if it is not.
func (p *position) behindSince() time.Time {
	if goal := p.goal.Load(); goal != nil && p.reached.Load() < goal.version && time.Since(goal.since) < maxCatchUp {
		return goal.since
	}
	return time.Time{}
}

// Progress returns the streams that have changed last, for a successor's CatchUp.
func (r *Ingester) Progress() Marks {
	return r.marks(func(s *stream) (uint64, int64) { return s.position.changed.Load(), s.position.changedAt.Load() })
}

// Demands returns the on-demand streams that were asked for last, for a follower's Mirror. Each version is 1.
func (r *Ingester) Demands() Marks {
	return r.marks(func(s *stream) (uint64, int64) {
		if !s.onDemand.Load() || !s.synced() {
			return 0, 0
		}
		return 1, s.feed.demands[s.target()].asked.UnixMicro()
	})
}

// marks returns the streams for which describe gives a version, as many of the most recent as fit. It calls
// describe with the feed locked.
func (r *Ingester) marks(describe func(*stream) (version uint64, recency int64)) Marks {
	type mark struct {
		*stream
		version uint64
		recency int64
	}
	var all []mark
	for _, f := range r.allFeeds() {
		f.mu.RLock()
		for _, streams := range f.streams {
			for _, s := range streams {
				if version, recency := describe(s); version != 0 {
					all = append(all, mark{s, version, recency})
				}
			}
		}
		f.mu.RUnlock()
	}
	slices.SortFunc(all, func(a, b mark) int { return cmp.Compare(b.recency, a.recency) })
	marks, size := Marks{}, 0
	for _, m := range all {
		gvr, name := m.resource.GVR, m.feed.member.Name
		key := strings.Join([]string{gvr.Group, gvr.Version, gvr.Resource, m.namespace}, "/")
		if size += len(name) + len(strconv.FormatUint(m.version, 10)) + len(`"":,`); size > maxMarkBytes {
			break
		}
		if marks[key] == nil {
			marks[key], size = map[string]uint64{}, size+len(key)+len(`"":{}`)
		}
		marks[key][name] = m.version
	}
	return marks
}

func (r *Ingester) eachMark(marks Marks, do func(*feed, target, uint64)) {
	feeds := map[string]*feed{}
	for _, f := range r.allFeeds() {
		feeds[f.member.Name] = f
	}
	for key, versions := range marks {
		parts := strings.Split(key, "/")
		for name, version := range versions {
			if f := feeds[name]; f != nil && len(parts) == 4 {
				do(f, target{schema.GroupVersionResource{Group: parts[0], Version: parts[1], Resource: parts[2]}, parts[3]}, version)
			}
		}
	}
}

// Mirror asks for what another replica caches on demand, as far as the rules allow.
func (r *Ingester) Mirror(demands Marks) {
	r.eachMark(demands, func(f *feed, t target, _ uint64) {
		_ = r.Demand("", f.member, &discovery.Resource{GVR: t.gvr}, t.namespace) // what has no room is listed on taking over
	})
}

// CatchUp waits until the streams have come as far as another replica's had, or ctx ends. Those that have not
// count as stale until they do. It does not wait for a stream whose readers are warned already.
func (r *Ingester) CatchUp(ctx context.Context, progress Marks) {
	var behind []*stream
	r.eachMark(progress, func(f *feed, t target, version uint64) {
		// A stream that does not exist yet will begin with a list.
		if s := f.serving(t); s != nil && s.position.reached.Load() < version {
			if goal := s.position.goal.Load(); goal == nil || goal.version < version || s.position.behindSince().IsZero() {
				s.position.goal.Store(&catchUpTarget{version, time.Now()})
			}
			behind = append(behind, s)
		}
	})
	_ = wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(behind, func(s *stream) bool {
			return s.synced() && s.status.Load().err == nil && s.feed.member.Health().Ready() && !s.position.behindSince().IsZero()
		}), nil
	})
}

// Listed reports whether each of a member's first lists has ended, well or not.
func (r Report) Listed() bool {
	return r.Planned && !slices.ContainsFunc(r.Streams, func(s Stream) bool { return !s.Synced && s.Problem == nil })
}
