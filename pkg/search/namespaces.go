package search

import (
	"context"
	"fmt"
	"slices"
	"time"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// namespacesPatience is how long a finished answer waits for the members' namespaces, which may not be cached yet.
const namespacesPatience = 3 * time.Second

// noteUnknownNamespaces tells a mistyped namespace from an empty one, if every member's namespaces are known.
func (s *survey) noteUnknownNamespaces(status *searchv1alpha1.QueryStatus) {
	if len(s.picked) == 0 || len(s.picked) < len(s.members) {
		return
	}
	for _, namespace := range s.plan.Namespaces {
		if !slices.ContainsFunc(s.picked, func(m *member.Member) bool {
			c := s.clusters[m.Name]
			return !c.Knows("Namespace", "") || c.Find("Namespace", "", namespace) != nil
		}) {
			status.UnknownNamespaces = append(status.UnknownNamespaces, namespace)
			status.Warnings = append(status.Warnings, fmt.Sprintf("no cluster has the namespace %q", namespace))
		}
	}
}

// checkNamespaces is noteUnknownNamespaces for the first page of a query that is no survey. The answer stands whatever
// comes of it, so an error is no reason to fail.
func (s *storage) checkNamespaces(ctx context.Context, caller *fleet.Caller, p *plan, status *searchv1alpha1.QueryStatus) {
	if hasProvenNamespaces(p, status) || p.Continue != "" || !status.Complete { // a member that has not answered may have the namespace
		return
	}
	// With the query's own stores, a point in time that only this read needs would be kept for the next page.
	stores := newStores(caller, &s.points, &p.page)
	defer stores.finish(ctx, "", false)
	ctx, cancel := context.WithTimeout(ctx, namespacesPatience)
	defer cancel()
	survey, err := newSurvey(ctx, caller, stores, s.cores, p)
	if err == nil {
		err = survey.load(ctx, func(*member.Member, *discovery.Resource) need { return unneeded }) // it adds the namespaces
	}
	if err == nil && len(survey.staleness()) == 0 { // a stale list lacks the newest namespaces
		survey.noteUnknownNamespaces(status)
	}
}

// hasProvenNamespaces reports whether an answer shows by itself that the query's namespaces exist. Objects of a kind
// without namespaces, such as nodes, match whatever namespace is named.
func hasProvenNamespaces(p *plan, status *searchv1alpha1.QueryStatus) bool {
	return len(p.Namespaces) == 0 || len(p.Namespaces) == 1 && status.Matched > 0 &&
		!slices.ContainsFunc(status.Kinds, func(k searchv1alpha1.QueryKind) bool { return !k.Namespaced })
}
