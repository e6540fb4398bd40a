package fleet

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	registry "fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/object/table"
)

// Sight is what one caller may see of one resource, worked out before the cache is touched. It is not safe for
// concurrent use.
type Sight struct {
	Read
	Standings []Standing
	// Warnings say in what ways the answer is partial or stale.
	Warnings []string

	included map[uint64]bool
	filters  map[uint64]*cache.Filter
}

// Shows reports whether the caller may see an entry, and has selected it.
func (s *Sight) Shows(e *cache.Entry) bool {
	id := e.Source().Member
	filter, known := s.filters[id]
	if !known {
		if s.included[id] {
			filter = s.Selection.In(e.Cluster())
		}
		s.filters[id] = filter
	}
	return filter != nil && filter.Matches(e)
}

func (s *Sight) include(included map[uint64]bool) {
	s.included, s.filters = included, map[uint64]*cache.Filter{}
}

// copies yields every entry of a snapshot that the caller sees within a range.
func (s *Sight) copies(snapshot cache.Snapshot, within cache.Range) iter.Seq[*cache.Entry] {
	within.Namespace, within.Filter = s.Namespace, s.Selection.Common
	if s.Selection.Pinned != "" {
		within.Cluster = s.Selection.Pinned
	}
	return func(yield func(*cache.Entry) bool) {
		for e := range snapshot.Scan(within) {
			if s.Shows(e) && !yield(e) {
				return
			}
		}
	}
}

// Columns returns the Table columns of the members that answer.
func (s *Sight) Columns() *table.Merged {
	var layouts []*table.Layout
	for i := range s.Standings {
		if standing := &s.Standings[i]; standing.Answers() && standing.Source != nil {
			layouts = append(layouts, standing.Source.Layout)
		}
	}
	return table.Merge(layouts)
}

// Clusters returns the names of the members that answer.
func (s *Sight) Clusters() []string {
	var names []string
	for i := range s.Standings {
		if s.Standings[i].Answers() {
			names = append(names, s.Standings[i].Member.Name)
		}
	}
	return names
}

// see turns standings into a sight that has yet to be told which members it includes.
func (c *Caller) see(s survey, standings []Standing) (*Sight, error) {
	if err := c.unanswerable(s, standings); err != nil {
		return nil, err
	}
	sight := &Sight{Read: s.Read, Standings: standings}
	if err := sight.checkFields(); err != nil {
		return nil, err
	}
	switch {
	case len(c.Members) == 0:
		sight.warn("scope %q has no members", c.Scope.Name)
	case len(standings) == 0:
		sight.warn("the selector matches no cluster of scope %q", c.Scope.Name)
	}
	for i := range standings {
		c.explain(sight, s.verb, &standings[i])
	}
	return sight, nil
}

func (s *Sight) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Warnings, text) {
		s.Warnings = append(s.Warnings, text)
	}
}

func (c *Caller) explain(sight *Sight, verb string, standing *Standing) {
	m, resource := standing.Member, sight.Resource
	switch {
	case !standing.Serves():
		if others := c.CatalogOf(m).Versions(resource.GVR.GroupResource()); standing.Mode == registry.Absent && len(others) > 0 {
			sight.warn("cluster %s is left out: it serves %s as %s, not %s", m.Name, resource, others[0].GVR.Version, resource.GVR.Version)
		}
	case standing.Answer == access.Refused && m.Spec().Identity == "":
		sight.warn("cluster %s is left out: its context may not %s %s %s", m.Name, verb, resource, sight.place())
	case standing.Answer == access.Refused: // a tenant is not told about the clusters of others
		sight.warn("clusters where you may not %s %s %s are left out", verb, resource, sight.place())
	case standing.Doubt() != "":
		sight.warn("cluster %s is left out: %s", m.Name, standing.Doubt())
	case standing.Staleness() != "":
		sight.warn("%s", standing.Staleness())
	}
	if standing.Answers() && len(standing.Only) > 0 {
		sight.warn("%s are cached only in some namespaces: %s", resource, strings.Join(standing.Only, ", "))
	}
}

func (s *Sight) place() string {
	switch {
	case s.Namespace != "":
		return "in namespace " + s.Namespace
	case s.Resource.Namespaced:
		return "in all namespaces"
	}
	return "at the cluster scope"
}

// checkFields refuses a field that no member selects by, as kube-apiserver does.
func (s *Sight) checkFields() error {
	lacking, answering := map[string][]string{}, 0
	for i := range s.Standings {
		standing := &s.Standings[i]
		if !standing.Answers() || standing.Source == nil {
			continue
		}
		answering++
		for _, want := range s.Selection.In(standing.Member.Name).Fields {
			if !standing.Source.Selects(want.Field) && !slices.Contains(lacking[want.Field], standing.Member.Name) {
				lacking[want.Field] = append(lacking[want.Field], standing.Member.Name)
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
