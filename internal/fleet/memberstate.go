package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// Read is what a caller asks to read.
type Read struct {
	Resource  *discovery.Resource
	Namespace string
	Selection *Selection
	// Cells is set if the caller wants Table rows. The cache has them anyway.
	Cells bool
	// MetadataOnly is set if the reply has no more of an object than that, and ForPrinting if not even all of that.
	MetadataOnly, ForPrinting bool
	// OneOff is set for a list that does not announce a watch, as an informer's does by its resourceVersion.
	OneOff bool
	// OneCopy is set for a read by name whose client would take one member's copy for another's. It is refused, or its
	// watch ends, if there are several.
	OneCopy bool
}

// MemberState is where one member stands for one read.
type MemberState struct {
	Member *member.Member
	ingest.State
	// Verdict is set if the member serves the resource.
	access.Verdict
	// fetched describes the objects that the member was asked for, if it was.
	fetched *cache.Source
	// confined is set if Only is all that the member lets the caller read.
	confined bool
	// lapsed is set if the Answer rests on a yes that has lapsed. The caller may then see the member only at asOf.
	lapsed bool
	asOf   int64
	// isPast is set if State says what the history has of the member, and not the cache.
	isPast bool
}

// Serves reports whether the member has a part in the read, whatever the caller's rights.
func (s *MemberState) Serves() bool { return s.Mode != ingest.Unselected && s.Mode != ingest.Absent }

// Answers reports whether the member's objects are known, and the caller may see them.
func (s *MemberState) Answers() bool { return s.Answer == access.Allowed && s.Synced }

// waitingHelps reports whether a doubt is likely to pass by itself.
func (c *Caller) waitingHelps(s *MemberState) bool {
	return c.isYoung(s.Member) && (s.Problem == nil || s.Member.Health().Connecting())
}

// check says how to find the members' member states.
type check struct {
	Read
	verb string
	// name is set for a request about one object.
	name string
	// orList accepts the right to list where the verb is not known to be allowed.
	orList bool
	// hurried does not wait for members to connect or sync.
	hurried bool
	// fetched is set if the members answered themselves, and not from the cache.
	fetched bool
	// ongoing is set for a watch, and resumed for one whose caller already has the objects.
	ongoing, resumed bool
	// woken is when a watch that had let its decisions expire, because it was idle, took them up again.
	woken time.Time
}

// checkMembers returns the state of each member that the read's selectors leave. Members that have to be waited for
// are waited for in parallel.
func (c *Caller) checkMembers(ctx context.Context, s check) []MemberState {
	states := make([]MemberState, 0, len(c.Members))
	var waiting sync.WaitGroup
	var filter *cache.Filter
	var question access.Question
	for _, m := range c.Members {
		if next := s.Selection.In(m.Name); next == nil {
			continue
		} else if next != filter {
			filter, question = next, s.question(next)
		}
		states = append(states, MemberState{Member: m, State: c.fleet.ingester.State(m, s.Resource, s.Namespace)})
		state, question := &states[len(states)-1], question
		if !c.settleAtOnce(s, state, question) {
			waiting.Go(func() { c.settle(ctx, s, state, question) })
		}
	}
	waiting.Wait()
	for i := range states {
		c.honourLapse(s, &states[i])
	}
	return states
}

func (s check) question(filter *cache.Filter) access.Question {
	q := access.Question{Verb: s.verb, Group: s.Resource.GVR.Group, Resource: s.Resource.GVR.Resource, Namespace: s.Namespace, Name: s.name, Ongoing: s.ongoing}
	if s.name == "" {
		q.Name, _ = filter.Exactly(cache.FieldName)
		q.LabelSelector, q.FieldSelector = filter.LabelSelector(), filter.FieldSelector()
	}
	return q
}

func (c *Caller) settleAtOnce(s check, state *MemberState, q access.Question) bool {
	if !state.Serves() {
		return true
	}
	var known bool
	state.Verdict, known = c.fleet.reviewer.Recall(state.Member, c.Identity, q)
	switch {
	case known && state.Answers():
		if state.OnDemand {
			c.keepDemand(s.Read, state)
		}
		return true
	case known && state.Answer == access.Refused:
		return !s.orList && !s.mayConfine(state)
	}
	return false
}

func (c *Caller) settle(ctx context.Context, s check, state *MemberState, q access.Question) {
	m := state.Member
	if !s.hurried {
		c.awaitCatalog(ctx, m)
	}
	state.State = c.fleet.ingester.State(m, s.Resource, s.Namespace)
	if !state.Serves() {
		state.Verdict = access.Verdict{}
		return
	}
	state.Verdict = c.fleet.reviewer.Ask(ctx, m, c.Identity, q)
	if s.mayConfine(state) {
		c.confine(ctx, s, state, q)
		return
	}
	q.Verb = "list"
	if s.orList && state.Answer != access.Allowed {
		// A member that has just kept the caller waiting is not waited for again.
		listing, _ := c.fleet.reviewer.Recall(m, c.Identity, q)
		if state.Answer == access.Refused {
			listing = c.fleet.reviewer.Ask(ctx, m, c.Identity, q)
		}
		if listing.Answer == access.Allowed || listing.Lapsed != nil && state.Lapsed == nil {
			state.Verdict = listing
		}
	}
	if state.Answer == access.Allowed {
		c.awaitSync(ctx, s, state)
	} else if state.Lapsed != nil && state.Synced && state.OnDemand {
		c.keepDemand(s.Read, state)
	}
}

// keepDemand notes that what is cached on demand is still in use. That needs no room, so it cannot fail.
func (c *Caller) keepDemand(read Read, state *MemberState) {
	namespaces := []string{read.Namespace}
	if state.confined {
		namespaces = state.Only
	}
	for _, namespace := range namespaces {
		_ = c.fleet.ingester.Demand(c.Identity.GetName(), state.Member, read.Resource, namespace)
	}
}

func (c *Caller) awaitSync(ctx context.Context, s check, state *MemberState) {
	m := state.Member
	done := func() bool {
		refusal := c.fleet.ingester.Demand(c.Identity.GetName(), m, s.Resource, s.Namespace)
		state.State = c.fleet.ingester.State(m, s.Resource, s.Namespace)
		if !state.Synced && refusal != nil {
			state.Problem = refusal
		}
		return state.Synced || state.Problem != nil || state.Mode != ingest.Cached
	}
	if done() || s.hurried || c.CatalogOf(m) == nil {
		return
	}
	if p, since := c.fleet.options.Personal, time.Now(); p != nil {
		c.fleet.waitUntil(ctx, m, done, func() time.Time { return p.listDeadline(m, since) })
		return
	}
	patience := maxSyncWait
	if !state.Began.IsZero() {
		patience = min(patience, syncGrace-time.Since(state.Began))
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	m.Wait(ctx, done)
}

// UnansweredError is the 503 of a read that no member can answer. Its message has the reasons of the first few.
type UnansweredError struct {
	*apierrors.StatusError
	// Reasons has each member's own, by its name.
	Reasons map[string]string
}

func (e *UnansweredError) Unwrap() error { return e.StatusError }

// unanswerable returns the error for a read that no member answers, or nil if one does or none has a part in it.
func (c *Caller) unanswerable(s check, states []MemberState) error {
	var doubts []string
	var refusing *MemberState
	byMember := map[string]string{}
	retry, unselected, limited := false, 0, 0
	for i := range states {
		switch state := &states[i]; {
		case state.Answers():
			return nil
		case state.doubt() != "":
			doubts = append(doubts, state.Member.Name+": "+state.doubt())
			byMember[state.Member.Name], retry = state.doubt(), retry || c.waitingHelps(state)
			if errors.As(state.Problem, new(ingest.LimitError)) {
				limited++
			}
		case state.Serves():
			refusing = state
		case state.Mode == ingest.Unselected:
			unselected++
		}
	}
	switch {
	case len(doubts) > 0 && limited == len(doubts): // with a Retry-After, kubectl would keep the cause to itself for ten tries
		return Errorf(http.StatusTooManyRequests, "there is no room to cache %s (%s)", s.Resource, doubts[0])
	case len(doubts) > 0:
		return &UnansweredError{unavailable(retry, fmt.Sprintf("no cluster can answer for %s", s.Resource), doubts), byMember}
	case refusing != nil:
		return c.forbidden(s, refusing)
	case unselected > 0:
		return c.notSelected(s.Resource, s.Namespace)
	}
	return nil
}

func (c *Caller) forbidden(s check, refusing *MemberState) error {
	where := "at the cluster scope"
	if s.Namespace != "" {
		where = fmt.Sprintf("in the namespace %q", s.Namespace)
	}
	err := fmt.Errorf("%s cannot %s resource %q in API group %q %s, in any cluster that was asked: bind that user, or one of its groups, there",
		c.Identity.Describe(refusing.Member.Spec()), s.verb, s.Resource.GVR.Resource, s.Resource.GVR.Group, where)
	if refusing.Reason != "" {
		err = fmt.Errorf("%w (%s: %s)", err, refusing.Member.Name, refusing.Reason)
	}
	return apierrors.NewForbidden(s.Resource.GVR.GroupResource(), s.name, err)
}
