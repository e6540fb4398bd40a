package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
)

// pastVersion is the version of every list of the past, which never changes. It is above those of its objects, and far
// below any of the present's.
const pastVersion = resourceversion.Min + 1<<40

// clockSlack is how far a client's clock may be ahead, so that its now is taken for the server's.
const clockSlack = 5 * time.Second

// LookBack turns the caller to the scope as it was at a time. From then on it reads only the history, and sends no
// member a request about an object.
func (c *Caller) LookBack(at time.Time) error {
	recorder, now := c.fleet.options.Ingester.History, time.Now()
	if recorder == nil {
		return apierrors.NewBadRequest(ErrNoHistory.Error())
	} else if at.After(now.Add(clockSlack)) {
		return apierrors.NewBadRequest(fmt.Sprintf("%s is in the future: the server's clock says %s", Clock(at), Clock(now)))
	} else if oldest := recorder.Stats().Oldest; at.Before(oldest) {
		return tooEarly(at, oldest)
	} else if at.IsZero() { // it would stand for the present, and a history that is not open has no oldest time
		return apierrors.NewBadRequest(Clock(at) + " is too early")
	}
	if c.at = at; at.After(now) {
		c.at = now
	}
	c.Direct = nil // a member's own scope is not passed through, but read like any other
	return nil
}

func tooEarly(at, oldest time.Time) error {
	return apierrors.NewBadRequest(fmt.Sprintf("%s is too early: the history reaches back only to %s", Clock(at), ClockUp(oldest)))
}

// IsPast reports whether the caller looks back.
func (c *Caller) IsPast() bool { return !c.at.IsZero() }

// Now returns the time that the caller looks at.
func (c *Caller) Now() time.Time {
	if c.IsPast() {
		return c.at
	}
	return time.Now()
}

func (c *Caller) onlyObjectsAreRecorded() error {
	return Errorf(http.StatusMethodNotAllowed, "this is the fleet as it was at %s: it is read-only, and has objects but no logs, shells, metrics or other subresources", Clock(c.at))
}

// past is the store of a caller who looks back.
type past struct{ *Caller }

func (p past) list(ctx context.Context, read Read, version int64) (*Listing, error) {
	if version != 0 && version != pastVersion {
		return nil, tooOld(version)
	}
	s := check{Read: read, verb: "list"}
	l, states, err := p.load(ctx, s)
	if err != nil {
		return nil, err
	}
	if l.Visibility, err = p.see(s, states); err != nil {
		return nil, err
	}
	included, confined := map[uint64]bool{}, map[uint64][]string{}
	for i := range states {
		if included[states[i].Member.ID] = states[i].Answers(); states[i].Only != nil {
			confined[states[i].Member.ID] = states[i].Only
		}
	}
	l.include(included)
	if l.confined = confined; read.Resource.String() == "secrets" {
		Warn(ctx, "the values of Secrets are not recorded")
	}
	return l, p.checkOneCopy(l.Read, l.After(cache.Key{}))
}

// load returns a listing that has yet to be given its visibility, with the objects of the members that answer.
func (p past) load(ctx context.Context, s check) (*Listing, []MemberState, error) {
	states := p.askMembers(ctx, s)
	record, err := p.record(ctx, p.Members, p.at, s.Resource.GVR)
	if err != nil {
		return nil, nil, err
	} else if p.at.Before(record.Horizon) {
		return nil, nil, tooEarly(p.at, record.Horizon)
	}
	key := momentKey{at: min(p.at.UnixMicro(), record.Written.UnixMicro()), resource: s.Resource.GVR, namespace: s.Namespace}
	key.name, _ = s.Selection.Common.Exactly(cache.FieldName)
	streams := map[*history.Stream]*MemberState{}
	for i := range states {
		at := slices.IndexFunc(record.Streams, func(stream *history.Stream) bool { return stream.Member == states[i].Member.ID })
		if state := &states[i]; at >= 0 && p.cover(state, record, record.Streams[at], s.Namespace) {
			streams[record.Streams[at]] = state
		} else if state.Answer == access.Allowed {
			state.Problem = fmt.Errorf("its %s were not recorded at that time: %s", s.Resource, p.WhyUnrecorded(state.Member, s.Resource.GVR.GroupResource()))
		}
	}
	l := &Listing{rewound: true}
	if l.Collection, l.snapshot, err = p.fleet.moments.load(ctx, key, streams); errors.Is(err, history.ErrTooOld) {
		return nil, nil, tooEarly(p.at, p.fleet.options.Ingester.History.Stats().Oldest)
	}
	l.snapshot.Version = pastVersion
	return l, states, unreadable(ctx, err)
}

// askMembers returns the state of each member that the read's selectors leave, with its verdict. Unlike checkMembers it
// has nothing cached.
func (p past) askMembers(ctx context.Context, s check) []MemberState {
	states := make([]MemberState, 0, len(p.Members))
	var asking sync.WaitGroup
	for _, m := range p.Members {
		filter := s.Selection.In(m.Name)
		if filter == nil {
			continue
		}
		states = append(states, MemberState{Member: m, isPast: true})
		state := &states[len(states)-1]
		if state.Mode = p.fleet.ingester.State(m, s.Resource, s.Namespace).Mode; state.Serves() {
			state.Mode = ingest.Cached
			asking.Go(func() {
				state.Verdict, state.Only = p.mayList(ctx, m, s.question(filter), s.Resource.Namespaced)
				state.confined = state.Only != nil
			})
		}
	}
	asking.Wait()
	return states
}

// cover works out how far a member's stream can tell of the time, and reports whether the caller gets any of it.
func (p past) cover(state *MemberState, record *Record, stream *history.Stream, namespace string) bool {
	if state.Answer != access.Allowed {
		return false
	}
	namespaces := []string{namespace}
	if began := stream.Began(namespace); began.IsZero() || began.After(p.at) {
		namespaces = slices.DeleteFunc(stream.Namespaces(p.at), func(own string) bool {
			return namespace != "" || state.confined && !slices.Contains(state.Only, own)
		})
		if len(namespaces) == 0 {
			return false
		}
		state.Only = namespaces
	}
	for _, own := range namespaces {
		for _, gap := range stream.Gaps(own, p.at, p.at) {
			state.StaleSince, state.Problem = gap.Since, errors.New(gap.Why)
		}
	}
	if state.StaleSince.IsZero() && record.Written.Before(p.at.Truncate(time.Microsecond)) {
		state.StaleSince, state.Problem = record.Written, errors.New(cmp.Or(record.Behind, "the history's disk is slow, and it has come no further"))
	}
	if state.StaleSince.IsZero() && record.IsAhead {
		state.StaleSince, state.Problem = p.at, errors.New(history.SetBack)
	}
	state.Synced = true
	return true
}

// byName is the read of one object. In the past even that takes the right to list.
func (s check) byName() check {
	named := fields.Requirements{{Field: cache.FieldName, Operator: selection.Equals, Value: s.name}}
	return check{Read: Read{Resource: s.Resource, Namespace: s.Namespace, Selection: &Selection{Common: cache.Filter{Fields: named}}}, verb: "list"}
}

func (p past) holders(ctx context.Context, s check) (holders []*member.Member, _ []MemberState, _ error) {
	l, states, err := p.load(ctx, s.byName())
	for i := range states {
		if m := states[i].Member; err == nil && states[i].Answers() && l.snapshot.Get(cache.Key{Namespace: s.Namespace, Name: s.name, Cluster: m.Name}) != nil {
			holders = append(holders, m)
		}
	}
	return holders, states, err
}

// get is Object.FromCache.
func (p past) get(ctx context.Context, o *Object) (*cache.Entry, int64, error) {
	c := *p.Caller
	c.Members = []*member.Member{o.Member}
	l, err := past{&c}.list(ctx, check{Read: Read{Resource: o.Resource, Namespace: o.Namespace}, name: o.Name}.byName().Read, 0)
	if err != nil {
		return nil, 0, err
	}
	c.WarnPartial(ctx, l.Warnings...)
	for e := range l.Copies(cache.Range{}) {
		return e, l.VersionOf(e), nil
	}
	return nil, 0, apierrors.NewNotFound(o.Resource.GVR.GroupResource(), o.AskedName())
}

func (p past) watch(ctx context.Context, read Read, _ int64) (*Watch, error) {
	l, err := p.list(ctx, read, 0)
	if err != nil {
		return nil, err
	}
	return &Watch{l, standstill{l}}, nil
}

// standstill is the rest of a watch of the past.
type standstill struct{ listing *Listing }

func (standstill) Close() {}

func (s standstill) Next(ctx context.Context, tick <-chan time.Time) ([]Change, int64, error) {
	// An open watch must not keep alive objects that no longer count towards the limit on moments.
	s.listing.Collection, s.listing.snapshot = nil, cache.Snapshot{Version: pastVersion}
	select {
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	case <-tick:
		return nil, pastVersion, nil
	}
}
