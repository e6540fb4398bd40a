package search

import (
	"cmp"
	"context"
	"slices"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/query/change"
	"fleetlens.io/fleetlens/internal/query/health"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// problems answers with what is broken.
func (s *survey) problems(ctx context.Context) (*searchv1alpha1.QueryStatus, error) {
	needs := map[string]need{}
	for _, kind := range health.Catalogue() {
		// With namespaces, a node still explains its pods.
		if needs[kind.Kind] = needed; kind.Aid || len(s.plan.Namespaces) > 0 && kind.Kind == "Node" {
			needs[kind.Kind] = helpful
		}
	}
	err := s.load(ctx, func(_ *member.Member, resource *discovery.Resource) need {
		if health.JudgesByConditions(groupKind(resource)) {
			return neededLast
		}
		return needs[groupKind(resource).String()]
	})
	if err != nil {
		return nil, err
	}
	status, err := s.finish()
	if err != nil {
		return nil, err
	}
	wanted := func(e *cache.Entry, since time.Time) bool {
		return s.selects(e) && (s.plan.Problems.Since == nil || s.plan.page.Now.Sub(since) <= s.plan.Problems.Since.Duration)
	}
	var shown func(string) string
	if s.plan.HideSecrets {
		shown = change.ShownText
	}
	results := make([]health.Result, len(s.picked))
	err = s.inEachCluster(func(i int, m *member.Member) (err error) {
		results[i], err = health.Judge(ctx, s.clusters[m.Name], wanted, shown)
		return err
	})
	if err != nil {
		return nil, err
	}
	var all []searchv1alpha1.Problem
	for _, result := range results {
		if all = append(all, result.Problems...); slices.Contains(s.clusters[result.Pods.Cluster].Kinds(), "Pod") {
			status.Pods = append(status.Pods, result.Pods)
		}
	}
	if len(all) == 0 && s.overflow != nil { // so many pods in doubt must not pass for no problems
		return nil, s.overflow
	}
	slices.SortFunc(all, health.Compare)
	status.Problems = cutToLimit(status, s.plan, all)
	s.addLastChanges(ctx, status)
	return status, nil
}

// inEachCluster judges the members, several at once if there are cores to spare.
func (s *survey) inEachCluster(judge func(int, *member.Member) error) error {
	errs := make([]error, len(s.picked))
	s.cores.each(len(s.picked), func(i int) { errs[i] = judge(i, s.picked[i]) })
	return cmp.Or(errs...)
}
