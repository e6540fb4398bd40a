package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// maxSurveyKinds bounds the kinds that one survey reads of a member, since each may start a stream there.
const maxSurveyKinds = 300

// survey is the reads of a query that chooses its own kinds: problems, check and releases. Each member is read in its
// own version of a kind. What cannot be read does not fail the query, but is named as unchecked.
type survey struct {
	view
	plan  *plan
	cores *cores
	// picked are the members that the query picks, and whose APIs are known.
	picked   []*member.Member
	clusters map[string]*snapshot.Cluster
	// aids are the reads that only help to explain others.
	aids map[*read]bool

	gaps gaps
	// failure is the first reason why something could not be read, and answered is set once something could.
	mu       sync.Mutex
	failure  error
	answered bool
	// overflow is set if there were too many pods to fetch.
	overflow error
}

// need is how much a survey wants a kind.
type need int

const (
	unneeded need = iota
	needed
	// helpful is for a kind without which the answer is still whole.
	helpful
	// neededLast is for the kinds to do without when there are too many.
	neededLast
)

func newSurvey(ctx context.Context, caller *fleet.Caller, stores *stores, cores *cores, p *plan) (*survey, error) {
	members, err := p.pick(caller)
	if err != nil {
		return nil, err
	}
	s := &survey{view: view{caller: caller, stores: stores}, plan: p, cores: cores, clusters: map[string]*snapshot.Cluster{}, aids: map[*read]bool{}}
	if len(members) > 0 {
		if _, err := caller.Catalog(ctx); err != nil { // this waits for members that have just joined
			return nil, err
		}
	}
	for _, m := range members {
		own := searchv1alpha1.QueryMember{Name: m.Name, State: searchv1alpha1.MemberCurrent}
		if caller.CatalogOf(m) == nil {
			own.State, own.Message = searchv1alpha1.MemberLeftOut, caller.WhyUndiscovered(m)
			s.miss(m.Name, "", own.Message, apierrors.NewServiceUnavailable(fmt.Sprintf("cluster %s cannot answer: %s", m.Name, own.Message)))
		} else {
			s.picked, s.clusters[m.Name] = append(s.picked, m), snapshot.New(m.Name, p.page.Now)
		}
		s.members = append(s.members, own)
	}
	return s, nil
}

func (s *survey) miss(cluster, what, why string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gaps.add(cluster, what, why)
	s.failure = cmp.Or(s.failure, err)
}

// namespacesOf returns where to read a resource. With namespaces, what has none is read only as an aid.
func (s *survey) namespacesOf(resource *discovery.Resource, n need) []string {
	switch {
	case resource.Namespaced && len(s.plan.Namespaces) > 0:
		return s.plan.Namespaces
	case len(s.plan.Namespaces) > 0 && n != helpful:
		return nil
	}
	return []string{""}
}

// load reads the kinds that are wanted into the clusters.
func (s *survey) load(ctx context.Context, wants func(*member.Member, *discovery.Resource) need) error {
	byKey, kinds := map[readKey]*read{}, map[*member.Member]int{}
	for _, last := range []bool{false, true} {
		for _, m := range s.picked {
			for _, resource := range s.caller.CatalogOf(m).Resources {
				if !resource.Preferred || !resource.Can("watch") {
					continue
				}
				n := wants(m, resource)
				if len(s.plan.Namespaces) > 0 && fleet.IsNamespaces(resource) { // to tell a mistyped name from a clean namespace
					n = helpful
				}
				namespaces := s.namespacesOf(resource, n)
				if n == unneeded || last != (n == neededLast) || len(namespaces) == 0 {
					continue
				}
				if kinds[m]++; kinds[m] > maxSurveyKinds || byKey[readKey{resource.GVR, namespaces[0]}] == nil && len(s.reads)+len(namespaces) > maxNamedReads {
					s.miss(m.Name, resource.String(), "there are more kinds and namespaces than one query reads", nil)
					continue
				}
				for _, namespace := range namespaces {
					key := readKey{resource.GVR, namespace}
					if byKey[key] == nil {
						byKey[key] = &read{resource: resource, namespace: namespace}
						s.reads, s.aids[byKey[key]] = append(s.reads, byKey[key]), n == helpful
					}
					byKey[key].members = append(byKey[key].members, m)
				}
			}
		}
	}
	for _, r := range s.reads {
		r.locate(s.caller, "", "")
	}
	if err := s.openInEachStore(ctx, slices.Clone(s.reads)); err != nil {
		return err
	}
	if err := s.align(); err != nil {
		return err
	}
	for _, k := range s.kinds() {
		if !s.siftsPods(k) {
			s.fill(ctx, k, nil)
		}
	}
	for _, k := range s.kinds() {
		if s.siftsPods(k) {
			s.fillPods(ctx, k)
		}
	}
	for _, r := range s.reads {
		if !s.aids[r] {
			s.noteGaps(r)
		}
	}
	return ctx.Err()
}

// fill gives the clusters their objects of a kind, but for those of the reads that are left for later. A read that
// fails on the way counts as not made.
func (s *survey) fill(ctx context.Context, k kind, later []*read) {
	entries, known := map[string][]*cache.Entry{}, map[string][]string{}
	for _, r := range k.reads {
		var byMember map[string][]*cache.Entry
		var err error
		if !slices.Contains(later, r) {
			byMember, err = s.entriesOf(ctx, r)
		}
		if err != nil {
			r.parts = nil
			r.fail(err)
			continue
		}
		for name, own := range byMember { // the reads are in the order of their namespaces, so this keeps key order
			if entries[name] != nil {
				own = append(entries[name], own...)
			}
			entries[name] = own
		}
		for i := range r.visibility.States {
			state := &r.visibility.States[i]
			if !state.Answers() || state.Mode == ingest.Live {
				continue
			}
			name, namespaces := state.Member.Name, state.Only
			if len(namespaces) == 0 {
				namespaces = []string{r.namespace}
			}
			known[name], s.answered = append(known[name], namespaces...), s.answered || !s.aids[r]
			if !state.StaleSince.IsZero() {
				s.clusters[name].SetStale(groupKind(k.Resource).String(), state.StaleSince)
			}
		}
	}
	for name, namespaces := range known {
		s.clusters[name].Set(groupKind(k.Resource).String(), entries[name], namespaces...)
	}
}

// entriesOf returns each member's objects of a read, in key order.
func (s *survey) entriesOf(ctx context.Context, r *read) (map[string][]*cache.Entry, error) {
	byMember := map[string][]*cache.Entry{}
	if r.listing == nil || r.namespace != "" {
		for object, err := range r.store.objects(ctx, []*read{r}, narrowing{}) {
			if err != nil {
				return nil, err
			}
			byMember[object.Cluster()] = append(byMember[object.Cluster()], object.Entry)
		}
		return byMember, nil
	}
	// There may be very many, and one member's are close together in memory.
	names := r.visibility.Clusters()
	found := make([][]*cache.Entry, len(names))
	s.cores.each(len(names), func(i int) {
		for _, entries := range r.listing.Split(cache.Range{Cluster: names[i]}, segmentSize) {
			found[i] = slices.AppendSeq(found[i], entries)
		}
	})
	for i, name := range names {
		byMember[name] = found[i]
	}
	return byMember, nil
}

func (s *survey) noteGaps(r *read) {
	for _, p := range r.parts {
		what, why := r.resource.String(), strings.ReplaceAll(p.Message, r.resource.String(), "objects")
		switch {
		case p.State == searchv1alpha1.MemberCurrent || p.State == searchv1alpha1.MemberStale:
			continue
		case p.State == searchv1alpha1.MemberForbidden:
			why = refusalIn(r.resource.Namespaced, r.namespace)
		case apierrors.IsNotFound(r.err) || strings.HasPrefix(p.Message, "no ResourceRegistry"):
			why = "no ResourceRegistry selects them"
		case len(p.only) > 0:
			why = "they were checked only in " + fleet.Some(p.only)
		}
		s.miss(p.Name, what, why, r.err)
	}
}

func refusalIn(namespaced bool, namespace string) string {
	if namespace != "" {
		return "you may not list them in namespace " + namespace
	} else if namespaced {
		return "you may not list them in all namespaces"
	}
	return "you may not list them"
}

// selects reports whether the query's filters leave an object.
func (s *survey) selects(e *cache.Entry) bool {
	return (len(s.plan.Namespaces) == 0 || e.Namespace() != "") && s.plan.selection.In(e.Cluster()).Matches(e)
}

// finish returns a status that says what the survey has and has not covered. If that is nothing, it is an error.
func (s *survey) finish() (*searchv1alpha1.QueryStatus, error) {
	if !s.answered && apierrors.IsForbidden(s.failure) {
		return nil, apierrors.NewForbidden(searchv1alpha1.Resource("queries"), "", errors.New("you may list nothing that it reads: name the namespaces where you may, as with -n"))
	} else if !s.answered && s.failure != nil {
		return nil, s.failure
	}
	s.reads = slices.DeleteFunc(s.reads, func(r *read) bool { return s.aids[r] })
	status := &searchv1alpha1.QueryStatus{Members: s.memberStates(), Unchecked: s.gaps.list()}
	stale := map[string]string{}
	for _, r := range s.reads {
		for _, p := range r.parts {
			if p.State == searchv1alpha1.MemberStale {
				stale[p.Name] = p.Message
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stale)) {
		status.Warnings = append(status.Warnings, stale[name])
	}
	for _, u := range status.Unchecked {
		status.Warnings = append(status.Warnings, describeGap(u, len(s.members)))
	}
	s.noteUnknownNamespaces(status)
	if status.Complete = len(status.Warnings) == 0; len(s.members) == 0 {
		status.Warnings = append(status.Warnings, fmt.Sprintf("the query picks no cluster of scope %q", s.caller.Scope.Name))
	}
	for _, k := range s.kinds() {
		status.Kinds = append(status.Kinds, searchv1alpha1.QueryKind{APIVersion: k.GVR.GroupVersion().String(), Kind: k.Kind, Resource: k.GVR.Resource, Namespaced: k.Namespaced})
	}
	return status, nil
}

// cutToLimit returns as many results as the reply may have, and has the status say if that is not all.
func cutToLimit[T any](status *searchv1alpha1.QueryStatus, p *plan, all []T) []T {
	status.Total, status.Matched = int64(len(all)), int64(len(all))
	if limit := int(cmp.Or(p.Limit, maxSurveyLimit)); len(all) > limit {
		status.Complete, status.Warnings = false, append(status.Warnings, fmt.Sprintf("only the first %d of %d are shown", limit, len(all)))
		return all[:limit]
	}
	return all
}

func groupKind(resource *discovery.Resource) schema.GroupKind { return resource.GVK().GroupKind() }
