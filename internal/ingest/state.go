package ingest

import (
	"cmp"
	"slices"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// Mode says how a member's resource is served.
type Mode int

const (
	// Unselected means that no rule selects it.
	Unselected Mode = iota
	// Absent means that a rule would select it, but the member has no such resource.
	Absent
	// Live means that it cannot be watched, so the member is asked each time.
	Live
	// Cached means that it is, or will be, in the cache.
	Cached
	// Indexed means that it is in OpenSearch. How far that can be trusted is for the index to say.
	Indexed
)

func (m Mode) String() string {
	return [...]string{"unselected", "absent", "live", "cached", "indexed"}[m]
}

// State is how far the cache can be trusted for one member, resource and namespace.
type State struct {
	Mode Mode
	// Only lists the namespaces that are selected, if all were asked for and only some are.
	Only []string
	// OnDemand is set if it stays in the cache only while Demand is called for it.
	OnDemand bool
	// Synced is false until the first list is in the cache.
	Synced bool
	// Began is when the latest of the first lists was asked for, or zero if that has yet to happen.
	Began time.Time
	// StaleSince is when the cache stopped following the member, or zero.
	StaleSince time.Time
	// Problem says why it is stale or not synced, if there is more to that than waiting.
	Problem error
	// Source describes the member's entries, once synced.
	Source *cache.Source
}

// State returns the state of a member's resource for a request in a namespace, or in all for "".
func (r *Ingester) State(m *member.Member, resource *discovery.Resource, namespace string) State {
	catalog, err := r.directory.Catalog(m)
	own := catalog.Lookup(resource.GVR)
	c := cover(*r.rules.Load(), m.Spec(), cmp.Or(own, resource))
	namespaces, indexed := c.serving(namespace)
	if catalog != nil && own == nil {
		err = catalog.Failure(resource.GVR.GroupVersion())
	}
	switch {
	case len(namespaces) == 0:
		return State{Mode: Unselected}
	case catalog != nil && own == nil && err == nil:
		return State{Mode: Absent}
	}
	state := State{Mode: Cached, Synced: true, Problem: err}
	if namespaces[0] != namespace {
		state.Only = namespaces
	}
	if indexed {
		state.Mode, state.Synced = Indexed, false
		return state
	}
	if !cmp.Or(own, resource).Can("watch") {
		state.Mode = Live
		return state
	}
	f := r.feed(m)
	for _, namespace := range namespaces {
		state.OnDemand = state.OnDemand || !includes(c.always, namespace)
		s := f.serving(target{resource.GVR, namespace})
		if s == nil && includes(c.always, "") { // the namespace will get no stream of its own, so the failure of the whole is its own
			s = f.serving(target{resource.GVR, ""})
		}
		state.add(s)
	}
	state.considerHealth(m)
	return state
}

// Follows reports whether a stream has begun for any of a member's objects in a namespace, or in any for "".
func (r *Ingester) Follows(m *member.Member, resource *discovery.Resource, namespace string) bool {
	f := r.feed(m)
	if f == nil {
		return false
	}
	streams := f.streamsOf(resource.GVR)
	return namespace == "" && len(streams) > 0 || streams[""] != nil || streams[namespace] != nil
}

// serving returns the stream that answers for a namespace, or nil.
func (f *feed) serving(t target) *stream {
	if f == nil {
		return nil
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	wide, narrow := f.streams[t.gvr][""], f.streams[t.gvr][t.namespace]
	switch {
	case wide != nil && wide.synced():
		return wide
	case narrow == nil && wide != nil && !wide.cannotList():
		return wide
	}
	return narrow
}

func (state *State) add(s *stream) {
	if s == nil {
		state.Synced = false
		return
	}
	status := s.status.Load()
	state.Synced = state.Synced && status.source != nil
	state.Source = cmp.Or(state.Source, status.source)
	if state.Problem == nil {
		state.Problem = status.err
	}
	state.StaleSince = earliest(state.StaleSince, status.staleSince)
	if since := s.position.behindSince(); status.source != nil && status.err == nil && !since.IsZero() {
		state.StaleSince, state.Problem = earliest(state.StaleSince, since), cmp.Or(state.Problem, errBehind)
	}
	if status.source == nil && s.began.After(state.Began) {
		state.Began = s.began
	}
}

// Include makes the state that of another namespace too.
func (state *State) Include(other State) {
	state.Synced, state.OnDemand = state.Synced && other.Synced, state.OnDemand || other.OnDemand
	state.Source, state.Problem = cmp.Or(state.Source, other.Source), cmp.Or(state.Problem, other.Problem)
	state.StaleSince = earliest(state.StaleSince, other.StaleSince)
}

func (state *State) considerHealth(m *member.Member) {
	if health := m.Health(); !health.Ready() {
		state.Problem = health.Problem
		if state.Synced {
			state.StaleSince = earliest(state.StaleSince, health.LastReady)
		}
	}
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Stream reports on one stream.
type Stream struct {
	Resource  *discovery.Resource
	Namespace string
	State
	cache.Usage
}

// Report is the state of all that is cached from a member.
type Report struct {
	// Planned is false until it is known what to cache from the member.
	Planned bool
	Streams []Stream
	// Restarts counts the times that a stream had to be opened again before its time was up.
	Restarts int64
}

// Report returns the state of a member's streams, by resource and namespace.
func (r *Ingester) Report(m *member.Member) Report {
	f := r.feed(m)
	if f == nil {
		return Report{}
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	report := Report{Planned: f.planned, Restarts: f.restarts.Load()}
	for _, streams := range f.streams {
		for _, s := range streams {
			out := Stream{Resource: s.resource, Namespace: s.namespace, State: State{Mode: Cached, Synced: true, OnDemand: s.onDemand.Load()}}
			out.add(s)
			out.considerHealth(m)
			out.Usage = s.usage()
			report.Streams = append(report.Streams, out)
		}
	}
	slices.SortFunc(report.Streams, func(a, b Stream) int {
		return cmp.Or(cmp.Compare(a.Resource.GVR.String(), b.Resource.GVR.String()), cmp.Compare(a.Namespace, b.Namespace))
	})
	return report
}
