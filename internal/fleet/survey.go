package fleet

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/duration"

	"fleetlens.io/fleetlens/internal/cache"
	registry "fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/object/rewrite"
)

// Read is what a caller asks to read.
type Read struct {
	Resource  *discovery.Resource
	Namespace string
	Selection *rewrite.Selection
}

// Standing is where one member stands for one read.
type Standing struct {
	Member *member.Member
	registry.State
	// Verdict is set if the member serves the resource.
	access.Verdict
}

// Serves reports whether the member has a part in the read, whatever the caller's rights.
func (s *Standing) Serves() bool { return s.Mode != registry.Unselected && s.Mode != registry.Absent }

// Answers reports whether the member's objects are known, and the caller may see them.
func (s *Standing) Answers() bool { return s.Answer == access.Allowed && s.Synced }

// Doubt says why the member, which may have objects for the caller, cannot answer. Otherwise it returns "".
func (s *Standing) Doubt() string {
	switch {
	case !s.Serves() || s.Answers() || s.Answer == access.Refused:
		return ""
	case s.Answer == access.Unknown:
		return s.Reason
	case s.Problem != nil:
		return fmt.Sprintf("it has not synced: %v", s.Problem)
	}
	return "it has not synced yet"
}

// Staleness says how old the member's objects are and why, if they are served although they are not current.
func (s *Standing) Staleness() string {
	if !s.Answers() || s.StaleSince.IsZero() {
		return ""
	}
	return fmt.Sprintf("the data of cluster %s is %s old: %v", s.Member.Name, duration.HumanDuration(time.Since(s.StaleSince)), s.Problem)
}

// waitingHelps reports whether a doubt is likely to pass by itself.
func (s *Standing) waitingHelps() bool {
	return isYoung(s.Member) && (s.Problem == nil || s.Member.Health().Connecting())
}

// survey says how to find the members' standings.
type survey struct {
	Read
	verb string
	// name is set for a request about one object.
	name string
	// orList accepts the right to list where the verb is not known to be allowed.
	orList bool
	// hurried does not wait for members to connect or sync.
	hurried bool
}

// survey returns the standing of each member that the read's selectors leave. Members that have to be waited for
// are waited for in parallel.
func (c *Caller) survey(ctx context.Context, s survey) []Standing {
	standings := make([]Standing, 0, len(c.Members))
	var waiting sync.WaitGroup
	var filter *cache.Filter
	var question access.Question
	for _, m := range c.Members {
		if next := s.Selection.In(m.Name); next == nil {
			continue
		} else if next != filter {
			filter, question = next, s.question(next)
		}
		standings = append(standings, Standing{Member: m, State: c.fleet.Registry.State(m, s.Resource, s.Namespace)})
		standing, question := &standings[len(standings)-1], question
		if !c.settleAtOnce(s, standing, question) {
			waiting.Go(func() { c.settle(ctx, s, standing, question) })
		}
	}
	waiting.Wait()
	return standings
}

func (s survey) question(filter *cache.Filter) access.Question {
	q := access.Question{Verb: s.verb, Group: s.Resource.GVR.Group, Resource: s.Resource.GVR.Resource, Namespace: s.Namespace, Name: s.name}
	if s.name == "" {
		q.Name, _ = filter.Exactly(cache.FieldName)
		q.LabelSelector, q.FieldSelector = filter.LabelSelector(), filter.FieldSelector()
	}
	return q
}

func (c *Caller) settleAtOnce(s survey, standing *Standing, q access.Question) bool {
	if !standing.Serves() {
		return true
	}
	var known bool
	standing.Verdict, known = c.fleet.reviewer.Recall(standing.Member, c.Identity, q)
	switch {
	case known && standing.Answers():
		if standing.OnDemand {
			c.fleet.Registry.Demand(standing.Member, s.Resource, s.Namespace)
		}
		return true
	case known && standing.Answer == access.Refused:
		return !s.orList
	}
	return false
}

func (c *Caller) settle(ctx context.Context, s survey, standing *Standing, q access.Question) {
	m := standing.Member
	if !s.hurried {
		c.awaitCatalog(ctx, m)
	}
	if standing.State = c.fleet.Registry.State(m, s.Resource, s.Namespace); !standing.Serves() {
		standing.Verdict = access.Verdict{}
		return
	}
	standing.Verdict = c.fleet.reviewer.Ask(ctx, m, c.Identity, q)
	if q.Verb = "list"; s.orList && standing.Answer != access.Allowed {
		// A member that has just kept the caller waiting is not waited for again.
		listing, _ := c.fleet.reviewer.Recall(m, c.Identity, q)
		if standing.Answer == access.Refused {
			listing = c.fleet.reviewer.Ask(ctx, m, c.Identity, q)
		}
		if listing.Answer == access.Allowed {
			standing.Verdict = listing
		}
	}
	if standing.Answer == access.Allowed {
		c.awaitSync(ctx, s, standing)
	}
}

func (c *Caller) awaitSync(ctx context.Context, s survey, standing *Standing) {
	m := standing.Member
	done := func() bool {
		c.fleet.Registry.Demand(m, s.Resource, s.Namespace)
		standing.State = c.fleet.Registry.State(m, s.Resource, s.Namespace)
		return standing.Synced || standing.Problem != nil || !standing.Serves() || standing.Mode == registry.Indexed
	}
	if done() || s.hurried || c.CatalogOf(m) == nil {
		return
	}
	patience := maxSyncWait
	if !standing.Began.IsZero() {
		patience = min(patience, syncGrace-time.Since(standing.Began))
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	m.Wait(ctx, done)
}

// unanswerable returns the error for a read that no member answers, or nil if one does or none has a part in it.
func (c *Caller) unanswerable(s survey, standings []Standing) error {
	var doubts []string
	var refusing *Standing
	retry, unselected := false, 0
	for i := range standings {
		switch standing := &standings[i]; {
		case standing.Answers():
			return nil
		case standing.Doubt() != "":
			doubts = append(doubts, standing.Member.Name+": "+standing.Doubt())
			retry = retry || standing.waitingHelps()
		case standing.Serves():
			refusing = standing
		case standing.Mode == registry.Unselected:
			unselected++
		}
	}
	switch {
	case len(doubts) > 0:
		return unavailable(retry, fmt.Sprintf("no cluster can answer for %s", s.Resource), doubts)
	case refusing != nil:
		return c.forbidden(s, refusing)
	case unselected > 0:
		return c.notSelected(s.Resource, s.Namespace)
	}
	return nil
}

func (c *Caller) forbidden(s survey, refusing *Standing) error {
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
