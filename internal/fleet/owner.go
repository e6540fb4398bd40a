package fleet

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// Intent is what an owner is wanted for.
type Intent int

const (
	// ToRead accepts the one holder that is known, with a warning if there might be others.
	ToRead Intent = iota
	// ToChange needs to be sure. It is for writes, and for connections that can change things.
	ToChange
)

// Locate finds the member that holds the object that a caller names, as name or as name@cluster.
func (c *Caller) Locate(ctx context.Context, resource *discovery.Resource, namespace, name string, intent Intent) (*Object, error) {
	if intent == ToChange {
		if err := c.Writable(); err != nil {
			return nil, err
		}
	}
	bare, cluster := c.Names().Split(name)
	if m := c.Member(cluster); m != nil {
		return c.In(m, resource, namespace, bare, true, intent)
	}
	m, lacking, err := c.holder(ctx, resource, namespace, name, intent)
	if err != nil {
		return nil, err
	}
	object, err := c.In(m, resource, namespace, name, false, intent)
	if err == nil {
		object.Lacking = lacking
	}
	return object, err
}

// In returns an object, which need not exist, of a member that is already known. named says whether the caller
// named that member.
func (c *Caller) In(m *member.Member, resource *discovery.Resource, namespace, name string, named bool, intent Intent) (*Object, error) {
	if !IsNamespaces(resource) && c.fleet.ingester.State(m, resource, namespace).Mode == ingest.Unselected {
		return nil, c.notSelected(resource, namespace)
	}
	if intent == ToChange {
		if err := c.MayChange(m, named, name); err != nil {
			return nil, err
		}
	}
	object := c.Naming(m, named).Object(m, resource, namespace, name)
	object.Named = named
	return object, nil
}

// Object returns a name in a member, whether or not a registry selects it, and without asking if it may be changed.
func (c *Caller) Object(m *member.Member, resource *discovery.Resource, namespace, name string) *Object {
	return &Object{Member: m, Resource: resource, Namespace: namespace, Name: name, Caller: c, collection: c.fleet.cache.Collection(resource.GVR)}
}

// holder returns the one member that holds a bare name, and the names of those that are known to lack it.
func (c *Caller) holder(ctx context.Context, resource *discovery.Resource, namespace, name string, intent Intent) (_ *member.Member, lacking []string, _ error) {
	s := check{Read: Read{Resource: resource, Namespace: namespace, Selection: &Selection{}}, verb: "get", name: name, orList: true}
	holders, states, err := c.storeOf(s.Read).holders(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	if intent == ToChange && len(holders) == 1 {
		others, otherStates := c.holdersInOtherVersions(ctx, s, states)
		holders, states = append(holders, others...), append(states, otherStates...)
	}
	var doubts, warnings []string
	retry := false
	for i := range states {
		if state := &states[i]; state.doubt() != "" {
			doubts = append(doubts, state.Member.Name+": "+state.doubt())
			warnings = append(warnings, state.leftOut(state.doubt()))
			retry = retry || c.waitingHelps(state)
		} else if state.staleness() != "" {
			warnings = append(warnings, state.staleness())
		} else if state.Answer == access.Refused && c.IsPersonal() && !IsNamespaces(resource) { // on a host, it is another tenant's
			warnings = append(warnings, state.leftOut(fmt.Sprintf("its context may not get %s %q", resource, name)))
		}
		if state := &states[i]; !slices.Contains(holders, state.Member) && (state.Answers() ||
			state.Mode == ingest.Absent && len(c.CatalogOf(state.Member).Versions(resource.GVR.GroupResource())) == 0) {
			lacking = append(lacking, state.Member.Name)
		}
	}
	what := fmt.Sprintf("%s %q", resource, name)
	switch {
	case len(holders) > 1 && IsNamespaces(resource) && intent == ToRead:
		return holders[max(0, slices.IndexFunc(holders, func(m *member.Member) bool { return m.Health().Ready() }))], nil, nil
	case len(holders) > 1:
		c.WarnPartial(ctx, warnings...)
		return nil, nil, c.ambiguous(resource, name, namesOf(holders))
	case len(holders) == 1 && len(doubts) > 0 && intent == ToChange:
		return nil, nil, unavailable(retry, fmt.Sprintf("%s may exist in more than one cluster: name the one you mean, such as %s",
			what, choices(name, namesOf(holders))), doubts)
	case len(holders) == 1:
		c.WarnPartial(ctx, warnings...)
		return holders[0], lacking, nil
	case len(doubts) > 0:
		return nil, nil, unavailable(retry, what+" may be in a cluster that cannot answer", doubts)
	}
	if err := c.unanswerable(s, states); err != nil {
		return nil, nil, err
	}
	c.WarnPartial(ctx, warnings...)
	return nil, nil, apierrors.NewNotFound(resource.GVR.GroupResource(), name)
}

func (c cached) holders(ctx context.Context, s check) ([]*member.Member, []MemberState, error) {
	states := c.checkMembers(ctx, s)
	copies := c.fleet.cache.Collection(s.Resource.GVR).Copies(s.Namespace, s.name)
	var holders []*member.Member
	for i := range states {
		m := states[i].Member
		if states[i].Answers() && slices.ContainsFunc(copies, func(e *cache.Entry) bool { return e.Source().Member == m.ID }) {
			holders = append(holders, m)
		}
	}
	return holders, states, nil
}

// holdersInOtherVersions asks the members that serve the resource, but not in this version. A copy there makes a
// name just as ambiguous.
func (c *Caller) holdersInOtherVersions(ctx context.Context, s check, states []MemberState) ([]*member.Member, []MemberState) {
	var asked []MemberState
	for i := range states {
		m := states[i].Member
		if states[i].Mode == ingest.Absent && len(c.CatalogOf(m).Versions(s.Resource.GVR.GroupResource())) > 0 {
			asked = append(asked, MemberState{Member: m, State: ingest.State{Mode: ingest.Live}})
		}
	}
	return c.askWhoHolds(ctx, s, asked), asked
}

func namesOf(members []*member.Member) []string {
	var names []string
	for _, m := range members {
		names = append(names, m.Name)
	}
	return names
}
