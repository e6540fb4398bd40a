package search

import (
	"slices"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/podfacts"
)

// repeats spares a grouping nearly all its work on a pod that shares its facts with the last pod of its member, as the pods
// of one template do. It is for queries whose keys and columns read nothing else, and which are most of those asked.
type repeats struct {
	last map[*cache.Source]*placing
	// These say what two objects must agree in, besides their member.
	byContainers, byRequests, byNamespace bool
}

// placing is what one object has added to a grouping.
type placing struct {
	containers *podfacts.Containers
	requests   *podfacts.Requests
	namespace  string

	groups []*group
	sums   []*sum
	cost   int64
}

// newRepeats returns nil if a key or a column reads something else.
func newRepeats(p *plan, keys []key) *repeats {
	r := &repeats{last: map[*cache.Source]*placing{}}
	for _, k := range keys {
		if r.byNamespace = r.byNamespace || k.field == "namespace"; k.value == nil && !slices.Contains([]string{"cluster", "kind", "namespace"}, k.field) {
			return nil
		}
	}
	for _, column := range p.columns {
		in := column.inputs
		readsNamespace := len(in.fields) > 0 && onlyNamespace.Covers(&in.Object)
		if in.whole || in.allCells || len(in.cells) > 0 || !in.inOutline && !readsNamespace ||
			slices.ContainsFunc(in.Requests, func(name string) bool { return new(podfacts.Requests).Of(name) == nil }) {
			return nil
		}
		r.byContainers = r.byContainers || in.Images || len(in.fields) > 0 && !readsNamespace
		r.byRequests, r.byNamespace = r.byRequests || len(in.Requests) > 0, r.byNamespace || readsNamespace
	}
	return r
}

// of returns the placing of an object like e, or nil.
func (r *repeats) of(e *cache.Entry) *placing {
	if r == nil {
		return nil
	}
	p, facts := r.last[e.Source()], e.Facts()
	if p == nil || r.byContainers && p.containers != facts.Containers || r.byRequests && p.requests != facts.Requests || r.byNamespace && p.namespace != e.Namespace() {
		return nil
	}
	return p
}

// note remembers an object's placing, if its facts stand for all that was read of it.
func (r *repeats) note(e *cache.Entry, groups []*group, sums []*sum, cost int64) {
	facts := e.Facts()
	if r == nil || r.byContainers && !facts.Known() || r.byRequests && facts.Requests == nil {
		return
	}
	p := r.last[e.Source()]
	if p == nil {
		p = &placing{}
		r.last[e.Source()] = p
	}
	*p = placing{facts.Containers, facts.Requests, e.Namespace(), append(p.groups[:0], groups...), append(p.sums[:0], sums...), cost}
}
