package fleet

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/object/table"
)

// Visibility is what one caller may see of one resource, worked out before the cache is touched. It is not safe for
// concurrent use.
type Visibility struct {
	Read
	States []MemberState
	// Warnings say in what ways the answer is partial or stale.
	Warnings []string
	// Fetched is set if the members were asked for the objects just now.
	Fetched bool

	included map[uint64]bool
	confined map[uint64][]string
	filters  memberFilters
}

// memberFilters picks the entries that a visibility shows. It remembers what it has worked out for each member, so each
// goroutine needs its own.
type memberFilters map[uint64]*memberFilter

type memberFilter struct {
	filter *cache.Filter // nil if nothing is shown
	// only has the namespaces of a member that is confined.
	only     []string
	confined bool
}

func (v memberFilters) shows(s *Visibility, e *cache.Entry) bool {
	id := e.Source().Member
	m := v[id]
	if m == nil {
		m = &memberFilter{}
		m.only, m.confined = s.confined[id]
		if v[id] = m; s.included[id] {
			m.filter = s.Selection.In(e.Cluster())
		}
	}
	return m.filter != nil && (!m.confined || slices.Contains(m.only, e.Namespace())) && m.filter.Matches(e)
}

// Shows reports whether the caller may see an entry, and has selected it.
func (s *Visibility) Shows(e *cache.Entry) bool { return s.filters.shows(s, e) }

func (s *Visibility) include(included map[uint64]bool) {
	s.included, s.filters, s.confined = included, memberFilters{}, confinements(s.States)
}

// part returns the part of the collection whose history the caller depends on.
func (s *Visibility) part() cache.Part {
	return cache.Part{Namespace: s.Namespace, Sees: func(cluster string) bool {
		at := slices.IndexFunc(s.States, func(state MemberState) bool { return state.Member.Name == cluster })
		return at >= 0 && s.States[at].Answer == access.Allowed
	}}
}

// narrow gives a range the read's own namespace and selectors.
func (s *Visibility) narrow(within cache.Range) cache.Range {
	within.Namespace, within.Filter, within.FilterIsHint = s.Namespace, s.Selection.Common, true
	if within.Cluster == "" {
		within.Cluster = s.Selection.Pinned
	}
	return within
}

// copies yields every entry of a snapshot that the caller sees within a range.
func (s *Visibility) copies(snapshot cache.Snapshot, within cache.Range) iter.Seq[*cache.Entry] {
	return func(yield func(*cache.Entry) bool) {
		for e := range snapshot.Scan(s.narrow(within)) {
			if s.Shows(e) && !yield(e) {
				return
			}
		}
	}
}

// Columns returns the Table columns of the members that answer.
func (s *Visibility) Columns() *table.Merged {
	var layouts []*table.Layout
	for i := range s.States {
		if state := &s.States[i]; state.Answers() && state.Source != nil {
			layouts = append(layouts, state.Source.Layout)
		} else if state.Answers() && state.fetched != nil {
			layouts = append(layouts, state.fetched.Layout)
		}
	}
	return table.Merge(layouts)
}

// Clusters returns the names of the members that answer.
func (s *Visibility) Clusters() []string {
	var names []string
	for i := range s.States {
		if s.States[i].Answers() {
			names = append(names, s.States[i].Member.Name)
		}
	}
	return names
}

// see turns member states into a visibility that has yet to be told which members it includes.
func (c *Caller) see(s check, states []MemberState) (*Visibility, error) {
	if err := c.unanswerable(s, states); err != nil {
		return nil, err
	}
	visibility := &Visibility{Read: s.Read, States: states, Fetched: s.fetched}
	if err := visibility.checkFields(); err != nil {
		return nil, err
	}
	switch {
	case len(c.Members) == 0:
		visibility.warn("scope %q has no members", c.Scope.Name)
	case len(states) == 0:
		visibility.warn("the selector matches no cluster of scope %q", c.Scope.Name)
	default:
		for _, name := range s.Selection.namedClusters() {
			if c.Member(name) == nil {
				visibility.warn("the selector names %.70q, which is no cluster of scope %q", name, c.Scope.Name)
			}
		}
	}
	for i := range states {
		c.warnOf(visibility, s.verb, &states[i])
	}
	return visibility, nil
}

func (s *Visibility) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Warnings, text) {
		s.Warnings = append(s.Warnings, text)
	}
}

func (s *Visibility) place() string {
	switch {
	case s.Namespace != "":
		return "in namespace " + s.Namespace
	case s.Resource.Namespaced:
		return "in all namespaces"
	}
	return "at the cluster scope"
}

// checkFields refuses a field that no member selects by, as kube-apiserver does.
func (s *Visibility) checkFields() error {
	lacking, answering := map[string][]string{}, 0
	for i := range s.States {
		state := &s.States[i]
		if !state.Answers() || state.Source == nil {
			continue
		}
		answering++
		for _, want := range s.Selection.In(state.Member.Name).Fields {
			if !state.Source.Selects(want.Field) && !slices.Contains(lacking[want.Field], state.Member.Name) {
				lacking[want.Field] = append(lacking[want.Field], state.Member.Name)
			}
		}
	}
	for field, members := range lacking {
		if len(members) == answering {
			return apierrors.NewBadRequest("field label not supported: " + field)
		}
		s.warn("clusters that cannot select %s by %s are left out: %s", s.Resource, field, strings.Join(members, ", "))
	}
	return nil
}
