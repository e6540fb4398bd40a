package search

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/query/reconstruct"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// maxReconstructed bounds the changes that one query holds, since all are worked out before a page is cut from them.
const maxReconstructed = 200_000

// reconstruct loads what the members remember of some kinds, or of the default ones for nil. It returns the changes
// after since and up to until, in no order.
func (s *survey) reconstruct(ctx context.Context, kinds []*discovery.Resource, since, until time.Time) ([]searchv1alpha1.Change, error) {
	q := reconstruct.Query{Name: s.plan.Changes.Name, All: s.plan.Changes.All, IDs: s.plan.Changes.WithIDs, Since: since, Until: until, Selects: s.selects}
	if len(kinds) == 0 {
		q.Kinds, q.EventKinds = reconstruct.DefaultKinds()
	}
	for _, resource := range kinds {
		if kind := groupKind(resource).String(); !slices.Contains(q.Kinds, kind) {
			q.Kinds = append(q.Kinds, kind)
		}
	}
	asksLabels := func(m *member.Member) bool { return len(s.plan.selection.In(m.Name).Labels) > 0 }
	wanted := slices.Concat(q.Kinds, q.Sources())
	err := s.load(ctx, func(m *member.Member, resource *discovery.Resource) need {
		// An Event does not have its object's labels.
		if kind := groupKind(resource).String(); slices.Contains(wanted, kind) || slices.Contains(q.EventKinds, kind) && asksLabels(m) {
			return needed
		}
		return unneeded
	})
	if err != nil {
		return nil, err
	}
	var count atomic.Int64
	found := make([][]searchv1alpha1.Change, len(s.picked))
	err = s.inEachCluster(func(i int, m *member.Member) error {
		own := q
		own.SelectsUnseen = func(namespace string) bool {
			return !asksLabels(m) && (len(s.plan.Namespaces) == 0 || slices.Contains(s.plan.Namespaces, namespace))
		}
		return reconstruct.Changes(ctx, s.clusters[m.Name], &own, func(c searchv1alpha1.Change) error {
			if count.Add(1) > maxReconstructed {
				return invalid(specPath("changes"), "the clusters remember more than %d such changes: ask for a shorter time, or fewer kinds, namespaces or clusters", maxReconstructed)
			}
			found[i] = append(found[i], c)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}
