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
func (s *storage) checkNamespaces(ctx context.Context, caller *fleet.Caller, stores *stores, p *plan, status *searchv1alpha1.QueryStatus) {
	isProven := len(p.Namespaces) == 0 || len(p.Namespaces) == 1 && status.Matched > 0
	if isProven || p.Continue != "" || !status.Complete { // a member that has not answered may have the namespace
		return
	}
	ctx, cancel := context.WithTimeout(ctx, namespacesPatience)
	defer cancel()
	survey, err := newSurvey(ctx, caller, stores, s.cores, p)
	if err == nil {
		err = survey.load(ctx, func(*member.Member, *discovery.Resource) need { return unneeded }) // it adds the namespaces
	}
	if err == nil {
		survey.noteUnknownNamespaces(status)
	}
}
