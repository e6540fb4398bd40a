package search

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/query/health"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Of indexed pods, problems fetches only those that health.Sieve holds back, and has OpenSearch count the rest. A pod
// without facts is always held back.

// maxStandIns bounds the sets of labels and ports that one query holds for the pods behind Services.
const maxStandIns = 500_000

// siftedPods is one member's indexed pods.
type siftedPods struct {
	*memberPods
	cluster *snapshot.Cluster
	sieve   *health.Sieve
	opensearch.Sifted
	// held are in key order.
	held     []*cache.Entry
	standIns map[string][]*cache.Entry
}

func (s *survey) siftsPods(k kind) bool {
	return s.plan.Problems != nil && opensearch.ResourceName(k.GVR) == opensearch.Pods
}

// fillPods is fill for the pods of problems, once the other kinds are in.
func (s *survey) fillPods(ctx context.Context, k kind) {
	answered := s.answered
	indexed := slices.DeleteFunc(slices.Clone(k.reads), func(r *read) bool { return r.indexListing == nil })
	s.fill(ctx, k, indexed)
	err := s.sift(ctx, indexed)
	if err == nil {
		return
	}
	if s.answered = answered; apierrors.IsInvalid(err) {
		s.overflow = err
	}
	for _, c := range s.clusters {
		c.Forget("Pod")
	}
	for _, r := range k.reads {
		r.parts = nil
		r.fail(err)
	}
}

// sift gives the clusters the pods of some reads in the index. They must have their other objects already.
func (s *survey) sift(ctx context.Context, reads []*read) error {
	var members []*siftedPods
	for _, m := range podsByMember(filterOf(reads, narrowing{}).Slices, generationsOf(reads)) {
		members = append(members, &siftedPods{memberPods: m, cluster: s.clusters[m.source.Cluster]})
	}
	// The pods have limits of their own, so that many objects of another kind cannot crowd them out.
	x := s.stores.index
	x.bytes.Store(0)
	err := askSideBySide(ctx, members, func(ctx context.Context, m *siftedPods) (err error) {
		m.sieve = health.SieveOf(ctx, m.cluster)
		m.Sifted, err = x.held.Sift(ctx, &m.filter, m.sieve)
		return x.explain(ctx, err)
	})
	if err != nil {
		return err
	}
	// One member in deep trouble must not hide the others' problems.
	slices.SortStableFunc(members, func(a, b *siftedPods) int { return cmp.Compare(a.Held, b.Held) })
	fit := 0
	for room := int64(maxFetched); fit < len(members) && members[fit].Held <= room; fit++ {
		room -= members[fit].Held
	}
	var standIns atomic.Int64
	err = askSideBySide(ctx, members[:fit], func(ctx context.Context, m *siftedPods) error {
		if err := x.fetchHeld(ctx, m); err != nil {
			return err
		}
		return x.fetchStandIns(ctx, m, &standIns)
	})
	if err != nil {
		return err
	}
	for _, m := range members[:fit] {
		all := append(m.held, m.cluster.Entries("Pod", "")...) // some namespaces may be cached
		slices.SortFunc(all, func(a, b *cache.Entry) int { return a.Key().Compare(b.Key()) })
		m.cluster.Set("Pod", all)
		m.cluster.Counted = snapshot.Counted{Steady: m.Steady, Succeeded: m.Succeeded, StandIns: m.standIns}
	}
	s.leaveOut(members[fit:], reads)
	return nil
}

func (x *index) fetchHeld(ctx context.Context, m *siftedPods) error {
	for pod, err := range x.fetch(ctx, m.generations, opensearch.Search{Filter: m.filter.HeldBy(m.sieve), Order: keyOrder, Limit: int(m.Held)}) {
		if err = cmp.Or(err, x.checkBytes()); err != nil {
			return err
		}
		m.held = append(m.held, pod.Entry)
	}
	return nil
}

func (x *index) fetchStandIns(ctx context.Context, m *siftedPods, total *atomic.Int64) error {
	if m.Steady == 0 || len(m.sieve.Selectors) == 0 {
		return nil
	}
	m.standIns = map[string][]*cache.Entry{}
	for backend, err := range x.held.Backends(ctx, m.filter, m.sieve) {
		if err != nil {
			return x.explain(ctx, err)
		} else if total.Add(1) > maxStandIns {
			return invalid(specPath("problems"), "the pods behind Services have more than %d sets of labels: %s", maxStandIns, surveyAdvice)
		}
		standIn, err := m.source.LiveEntry([]byte(backend), nil)
		if x.bytes.Add(int64(len(backend))); err != nil || x.checkBytes() != nil {
			return cmp.Or(x.explain(ctx, err), x.checkBytes())
		}
		m.standIns[standIn.Namespace()] = append(m.standIns[standIn.Namespace()], standIn)
	}
	return nil
}

const surveyAdvice = "narrow it by cluster or namespace"

// leaveOut has the answer say that the pods of some members were too many to fetch.
func (s *survey) leaveOut(members []*siftedPods, reads []*read) {
	if len(members) == 0 {
		return
	}
	held, generations, isLeftOut := int64(0), map[string]fleet.Generation{}, map[string]bool{}
	for _, m := range members {
		m.cluster.Forget("Pod")
		maps.Copy(generations, m.generations)
		held, isLeftOut[m.cluster.Name] = held+m.Held, true
	}
	why := fmt.Sprintf("%d of them may be problems, and a query fetches at most %d from the index: %s%s", held, maxFetched, surveyAdvice, rebuilding(generations))
	s.overflow = invalid(specPath("problems"), "the pods of %s cannot be checked: %s", fleet.Some(slices.Sorted(maps.Keys(isLeftOut))), why)
	for _, r := range reads {
		for i := range r.parts {
			if p := &r.parts[i]; isLeftOut[p.Name] && p.State != searchv1alpha1.MemberForbidden {
				p.State, p.Message, p.only = searchv1alpha1.MemberLeftOut, why, nil
			}
		}
	}
}
