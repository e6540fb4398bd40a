package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/object/table"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// These bound kinds times namespaces, each of which may cost every member an access review: those that a query reads
// because they are cached, and those that it names.
const maxReads, maxNamedReads = 500, 20_000

// view is all that one query may see, at one moment of its store.
type view struct {
	caller  *fleet.Caller
	stores  *stores
	reads   []*read
	version int64
	// members are those that the query picks, as they stand before any read.
	members   []searchv1alpha1.QueryMember
	comparing bool
	// kindless is set for a query that names no kinds.
	kindless bool
	isPast   bool
	// notes warn of what does not make an answer partial: the stores that such a query passes over, and ambiguous kinds.
	notes []string
	// unnamed counts the reads that were proposed because they are cached, including those past maxReads.
	unnamed int
}

func openView(ctx context.Context, caller *fleet.Caller, s *stores, p *plan) (*view, error) {
	members, err := p.pick(caller)
	if err != nil {
		return nil, err
	}
	v := &view{caller: caller, stores: s, version: p.page.Version, comparing: p.Drift != nil, kindless: len(p.Kinds) == 0, isPast: caller.IsPast()}
	if v.kindless {
		v.notes = unsearched(caller)
	}
	for _, m := range members {
		own := searchv1alpha1.QueryMember{Name: m.Name, State: searchv1alpha1.MemberCurrent}
		if len(p.Kinds) == 0 && !caller.Cached(m).Planned {
			own.State, own.Message = searchv1alpha1.MemberLeftOut, "it has not synced yet"
		}
		v.members = append(v.members, own)
	}
	if len(members) == 0 {
		return v, nil
	}
	var reads []*read
	if len(p.Kinds) == 0 {
		reads = v.fit(cachedReads(caller, members, p.Namespaces))
	} else if reads, err = v.namedReads(ctx, p, members); err != nil {
		return nil, err
	}
	labelSelector, fieldSelector := p.LabelSelector, p.FieldSelector
	if v.comparing { // a copy whose labels differ has drifted, and is not missing
		labelSelector, fieldSelector = "", ""
	}
	if err := v.add(reads, labelSelector, fieldSelector); err != nil {
		return nil, err
	}
	if err := v.openInOneStore(ctx, reads); err != nil {
		return nil, err
	}
	if err := v.unanswerable(); err != nil || v.version != 0 {
		return v, err
	}
	return v, v.align()
}

// pick returns the members that the query's selectors leave.
func (p *plan) pick(caller *fleet.Caller) (members []*member.Member, err error) {
	for i, name := range p.Clusters.ClusterNames {
		if other := caller.Aliases()[name]; other != "" {
			return nil, invalid(specPath("clusters", "clusterNames").Index(i), "%s is the same cluster as %s: use that name", name, other)
		} else if caller.Member(name) == nil {
			return nil, invalid(specPath("clusters", "clusterNames").Index(i), "scope %q has no cluster %.70q", caller.Scope.Name, name)
		}
	}
	p.selection, err = fleet.ParseSelection(p.LabelSelector, p.FieldSelector, caller.Names())
	if err != nil {
		return nil, err
	}
	for _, m := range caller.Members {
		if p.clusters.Matches(m.Spec()) && p.selection.In(m.Name) != nil {
			members = append(members, m)
		}
	}
	if d := p.Drift; d != nil && d.Baseline != "" && member.Find(members, d.Baseline) == nil {
		return nil, invalid(specPath("drift", "baseline"), "%.70q is not among the clusters to compare", d.Baseline)
	}
	return members, nil
}

// fit returns as many reads of what is cached as there is room for. Others decide how many there are, so too many is
// no error, and what they have had cached on demand goes first.
func (v *view) fit(reads []*read) []*read {
	room := max(maxReads-v.unnamed, 0)
	v.unnamed += len(reads)
	if len(reads) <= room {
		return reads
	}
	slices.SortFunc(reads, func(a, b *read) int {
		if a.onDemand && !b.onDemand {
			return 1
		} else if b.onDemand && !a.onDemand {
			return -1
		}
		return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.resource.GVR.String(), b.resource.GVR.String()))
	})
	return reads[:room]
}

func (v *view) add(reads []*read, labelSelector, fieldSelector string) error {
	v.reads = append(v.reads, reads...)
	if named := slices.DeleteFunc(slices.Clone(v.reads), func(r *read) bool { return r.unnamed }); len(named) > maxNamedReads {
		return invalid(specPath("kinds"), "kinds times namespaces come to more than %d: name fewer", maxNamedReads)
	}
	for _, r := range reads {
		r.locate(v.caller, labelSelector, fieldSelector)
	}
	return nil
}

// unanswerable returns the error of a view in which no read, or a bad one, was asked for.
func (v *view) unanswerable() error {
	answers := len(v.reads) == 0
	for _, r := range v.reads {
		if apierrors.IsResourceExpired(r.err) || apierrors.IsBadRequest(r.err) && !r.unnamed {
			return r.err
		}
		answers = answers || r.err == nil
	}
	if answers {
		return nil
	}
	r := v.reads[0]
	if r.unnamed && apierrors.IsForbidden(r.err) {
		return apierrors.NewForbidden(searchv1alpha1.Resource("queries"), "", errors.New(r.refusal()))
	}
	return r.err
}

// memberStates returns the worst state of each member over the reads.
func (v *view) memberStates() []searchv1alpha1.QueryMember {
	states := slices.Clone(v.members)
	worse := []searchv1alpha1.MemberState{
		searchv1alpha1.MemberCurrent, searchv1alpha1.MemberStale, searchv1alpha1.MemberForbidden, searchv1alpha1.MemberLeftOut,
	}
	members := map[string]*searchv1alpha1.QueryMember{}
	for i := range states {
		members[states[i].Name] = &states[i]
	}
	for _, r := range v.reads {
		for _, p := range r.parts {
			if m := members[p.Name]; slices.Index(worse, p.State) > slices.Index(worse, m.State) {
				*m = p.QueryMember
			}
		}
	}
	return states
}

// staleness returns how old each stale member's data is. A member's state does not tell, since a kind that is forbidden
// or left out outranks the stale ones, whose objects are in the answer all the same.
func (v *view) staleness() map[string]string {
	stale := map[string]string{}
	for _, r := range v.reads {
		for _, p := range r.parts {
			if _, isNoted := stale[p.Name]; !isNoted && p.State == searchv1alpha1.MemberStale {
				stale[p.Name] = p.Message
			}
		}
	}
	return stale
}

// describe returns a status that says how far the view can be trusted.
func (v *view) describe() *searchv1alpha1.QueryStatus {
	status := &searchv1alpha1.QueryStatus{Members: v.memberStates()}
	affected, stale := map[string][]string{}, v.staleness()
	for _, m := range status.Members {
		if message, isStale := stale[m.Name]; isStale {
			status.Warnings = append(status.Warnings, message)
		}
		if m.State != searchv1alpha1.MemberCurrent && m.State != searchv1alpha1.MemberStale {
			affected[m.Message] = append(affected[m.Message], m.Name)
		}
	}
	for _, message := range slices.Sorted(maps.Keys(affected)) {
		status.Warnings = append(status.Warnings, fmt.Sprintf("the answer is partial for %s: %s", strings.Join(affected[message], ", "), message))
	}
	if v.unnamed > maxReads {
		status.Warnings = append(status.Warnings, "the answer is partial: more kinds and namespaces are cached than one query reads")
	}
	status.Complete = len(status.Warnings) == 0
	if len(v.members) == 0 {
		status.Warnings = append(status.Warnings, fmt.Sprintf("the query picks no cluster of scope %q", v.caller.Scope.Name))
	} else if len(v.reads) == 0 {
		status.Warnings = append(status.Warnings, "nothing that the query picks is cached yet: name the kinds to search")
	} else if v.kindless && v.isPast {
		status.Warnings = append(status.Warnings, "only the kinds that are recorded were searched")
	} else if v.kindless {
		status.Warnings = append(status.Warnings, "only what is cached already was searched: name the kinds to include those that are cached on demand")
	}
	status.Warnings = append(status.Warnings, v.notes...)
	for _, k := range v.kinds() {
		status.Kinds = append(status.Kinds, k.describe())
	}
	return status
}

// kind is the reads of one resource.
type kind struct {
	*discovery.Resource
	reads []*read
}

// kinds returns the kinds that have a visibility, by name.
func (v *view) kinds() []kind {
	slices.SortStableFunc(v.reads, func(a, b *read) int {
		return cmp.Or(strings.Compare(a.resource.Kind, b.resource.Kind), strings.Compare(a.resource.GVR.String(), b.resource.GVR.String()),
			strings.Compare(a.namespace, b.namespace))
	})
	var kinds []kind
	for _, r := range v.reads {
		if r.visibility == nil {
			continue
		}
		if len(kinds) == 0 || kinds[len(kinds)-1].GVR != r.resource.GVR {
			kinds = append(kinds, kind{Resource: r.resource})
		}
		last := &kinds[len(kinds)-1]
		last.reads = append(last.reads, r)
	}
	return kinds
}

func (k kind) objects(ctx context.Context, n narrowing) iter.Seq2[item, error] {
	return k.reads[0].store.objects(ctx, k.reads, n)
}

func (k kind) sources() []*cache.Source {
	var sources []*cache.Source
	for _, r := range k.reads {
		for i := range r.visibility.States {
			if s := &r.visibility.States[i]; s.Answers() && s.Source != nil {
				sources = append(sources, s.Source)
			}
		}
	}
	return sources
}

func (k kind) describe() searchv1alpha1.QueryKind {
	var layouts []*table.Layout
	for _, source := range k.sources() {
		layouts = append(layouts, source.Layout)
	}
	out := searchv1alpha1.QueryKind{APIVersion: k.GVR.GroupVersion().String(), Kind: k.Kind, Resource: k.GVR.Resource, Namespaced: k.Namespaced}
	merged := table.Merge(layouts).Columns
	out.Cells = merged[:len(merged)-1] // a row has its cluster apart
	for i, name := range table.DistinctNames(out.Cells) {
		out.Cells[i].Name = name
	}
	return out
}
