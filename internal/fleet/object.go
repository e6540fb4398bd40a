package fleet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/object/rewrite"
)

const (
	// writeWait is how long the reply to a write waits for the cache to show it.
	writeWait = 4 * time.Second
	// catchUpWait is how long a live read that is ahead of the cache waits for it. Past that it gets a number of its
	// own, and watchers may then miss the states in between.
	catchUpWait = 50 * time.Millisecond
)

// Object is a name in its owner, for one caller.
type Object struct {
	Member    *member.Member
	Resource  *discovery.Resource
	Namespace string
	// Name is the name in the member.
	Name string
	// Named is set if the caller named the member.
	Named bool
	// Lacking are the scope's other members that are known not to hold the name, if the caller did not name one.
	Lacking []string
	// Caller is the one to send requests about it as.
	Caller *Caller

	collection *cache.Collection
}

// Path returns the object's path in its member, followed by parts.
func (o *Object) Path(parts ...string) string {
	if o.Name == "" {
		return o.Resource.Path(o.Namespace)
	}
	return o.Resource.Path(o.Namespace, append([]string{o.Name}, parts...)...)
}

// AskedName returns the name as the caller wrote it.
func (o *Object) AskedName() string {
	if o.Named {
		return rewrite.Join(o.Name, o.Member.Name)
	}
	return o.Name
}

func (o *Object) key() cache.Key {
	return cache.Key{Namespace: o.Namespace, Name: o.Name, Cluster: o.Member.Name}
}

func (o *Object) state() ingest.State {
	return o.Caller.fleet.ingester.State(o.Member, o.Resource, o.Namespace)
}

func (o *Object) held() *cache.Entry {
	if e := o.collection.Get(o.key()); e != nil && e.Source().Member == o.Member.ID {
		return e
	}
	return nil
}

// FromCache returns the object's entry and its version, if the member lets the caller read it. Unless the error is
// a 403 or a 404, it only means that the cache cannot tell.
func (o *Object) FromCache(ctx context.Context) (*cache.Entry, int64, error) {
	if o.Caller.IsPast() {
		return past{o.Caller}.get(ctx, o)
	}
	c := *o.Caller
	c.Members = []*member.Member{o.Member}
	s := check{Read: Read{Resource: o.Resource, Namespace: o.Namespace, Selection: &Selection{}}, verb: "get", name: o.Name}
	states := c.checkMembers(ctx, s)
	if states[0].Answer == access.Unknown { // whoever could list it a moment ago has seen it
		s.orList, s.hurried = true, true
		states = c.checkMembers(ctx, s)
	}
	if states[0].Mode != ingest.Cached {
		return nil, 0, errors.New("it is not cached")
	}
	if err := c.unanswerable(s, states); err != nil {
		return nil, 0, err
	}
	if stale := states[0].staleness(); stale != "" {
		c.WarnPartial(ctx, stale)
	}
	e := o.held()
	if states[0].lapsed {
		past, err := o.collection.SnapshotAt(states[0].asOf, cache.Part{Namespace: o.Namespace})
		if err != nil {
			return nil, 0, err
		}
		e = past.Get(o.key())
	}
	if e == nil {
		return nil, 0, apierrors.NewNotFound(o.Resource.GVR.GroupResource(), o.AskedName())
	}
	return e, o.collection.Version(e), nil
}

// Version returns the fleet resourceVersion of a state that the member has just replied with.
func (o *Object) Version(ctx context.Context, reply *cache.Entry) int64 {
	if reply.MemberVersion() == "" {
		return 0
	}
	if !o.collection.Seen(reply) {
		if state := o.state(); state.Mode == ingest.Cached && state.Synced && state.StaleSince.IsZero() {
			ctx, cancel := context.WithTimeout(ctx, catchUpWait)
			defer cancel()
			o.collection.Await(ctx, o.Namespace, func() bool { return o.collection.Seen(reply) })
		}
	}
	return o.collection.Number(reply)
}

// MemberVersion returns the member's resourceVersion that a fleet one in a write stands for.
func (o *Object) MemberVersion(ctx context.Context, verb, subresource, fleetVersion string) (string, error) {
	if number, err := strconv.ParseInt(fleetVersion, 10, 64); err == nil {
		if version, ok := o.collection.MemberVersion(o.Member.ID, o.key(), number); ok {
			return version, nil
		}
		if e := o.Caller.fleet.firstLists.entry(o.collection, number); e != nil && e.Key() == o.key() && e.Source().Member == o.Member.ID {
			return e.MemberVersion(), nil
		}
	}
	// The member would check the caller's rights first, and then that the object exists.
	gr := o.Resource.GVR.GroupResource()
	verdict := o.Caller.fleet.reviewer.Ask(ctx, o.Member, o.Caller.Identity, access.Question{
		Verb: verb, Group: gr.Group, Resource: gr.Resource, Subresource: subresource, Namespace: o.Namespace, Name: o.Name,
	})
	switch {
	case verdict.Answer == access.Refused:
		// The member gets a version that no object has, and refuses in the same words as for the right one.
		return strconv.FormatInt(math.MaxInt64, 10), nil
	case verdict.Answer == access.Unknown:
		return "", Errorf(http.StatusServiceUnavailable, "cluster %s is unavailable: %s", o.Member.Name, verdict.Reason)
	case o.held() == nil:
		if _, err := o.Fetch(ctx); apierrors.IsNotFound(err) {
			return "", apierrors.NewNotFound(gr, o.AskedName())
		}
	}
	return "", apierrors.NewConflict(gr, o.AskedName(),
		errors.New("the object has been modified; please apply your changes to the latest version and try again"))
}

// Fetch gets the object from its member, as the caller, in the member's own terms.
func (o *Object) Fetch(ctx context.Context) ([]byte, error) {
	resp, err := member.OnlySuccess(o.Caller.Send(o.Member, member.NewRequest(ctx, http.MethodGet, o.Path(), nil, nil))) //nolint:bodyclose // ReadAll closes it
	if err != nil {
		return nil, err
	}
	return member.ReadAll(resp)
}

// Outcome is what the cache will show once it has caught up with a write.
type Outcome struct {
	// Reply is the state that the member answered with, if it did.
	Reply *cache.Entry
	// Holds, if set, must be true of the object's entry as well, which is nil if there is none.
	Holds func(*cache.Entry) bool
}

// UID returns the UID of the cached object, or "". It is for recognising the object later, not for the caller.
func (o *Object) UID() string {
	if e := o.held(); e != nil {
		return e.UID()
	}
	return ""
}

// Await waits until the cache shows a write, so that the caller's next list has it. If that takes too long it
// warns: the write has succeeded all the same.
func (o *Object) Await(ctx context.Context, outcome Outcome) {
	// A first list that is under way may have begun before the write. If there is none, it will come after.
	if state := o.state(); state.Mode != ingest.Cached || !state.Synced && (state.Began.IsZero() || state.Problem != nil) {
		return
	}
	waiting, cancel := context.WithTimeout(ctx, writeWait)
	defer cancel()
	if !o.collection.Await(waiting, o.Namespace, func() bool {
		return (outcome.Reply == nil || o.collection.Seen(outcome.Reply)) && (outcome.Holds == nil || outcome.Holds(o.held()))
	}) {
		Warn(ctx, fmt.Sprintf("cluster %s has made the change, but the fleet's cache did not show it within %s: lists may lack it for now",
			o.Member.Name, writeWait))
	}
}
