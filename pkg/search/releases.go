package search

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/query/helm"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// eachRevision reads a member's Helm records, from both places where Helm may keep them.
func (s *survey) eachRevision(ctx context.Context, m *member.Member, selector string, each func(helm.Revision)) {
	for _, resource := range []string{"secrets", "configmaps"} {
		selectors := url.Values{"labelSelector": {strings.TrimSuffix(helm.Selector+","+selector, ",")}}
		s.listDirectly(ctx, m, "Helm's "+resource, resource, selectors, func(object string) {
			if revision, is := helm.Read(object, resource == "secrets"); is {
				revision.Cluster = m.Name
				each(revision)
			}
		})
	}
}

// releases answers with the latest revision of each Helm release.
func (s *survey) releases(ctx context.Context) (*searchv1alpha1.QueryStatus, error) {
	if err := s.load(ctx, func(*member.Member, *discovery.Resource) need { return unneeded }); err != nil {
		return nil, err
	}
	latest := make([]helm.Latest, len(s.picked))
	s.askEachMember(ctx, func(ctx context.Context, i int, m *member.Member) {
		latest[i] = helm.Latest{}
		s.eachRevision(ctx, m, s.plan.selection.In(m.Name).LabelSelector(), latest[i].Add)
	})
	var all []searchv1alpha1.Release
	for _, releases := range latest {
		for _, r := range releases {
			if all = append(all, r.Release); r.Err != nil {
				s.miss(r.Cluster, "the details of release "+r.Namespace+"/"+r.Name, r.Err.Error(), nil)
			}
		}
	}
	status, err := s.finish()
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b searchv1alpha1.Release) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name), strings.Compare(a.Cluster, b.Cluster))
	})
	status.Releases = cutToLimit(status, s.plan, all)
	return status, nil
}
