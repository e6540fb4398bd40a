package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cli/shell"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// clusterWide are the resources that the answers need, and that the roles view, edit and admin all lack.
var clusterWide = []struct {
	resources []string
	cost      string
}{
	{[]string{"nodes"}, "capacity lacks what they can allocate, and problems misses their faults"},
	{
		[]string{
			"persistentvolumes", "storageclasses.storage.k8s.io", "apiservices.apiregistration.k8s.io",
			"mutatingwebhookconfigurations.admissionregistration.k8s.io", "validatingwebhookconfigurations.admissionregistration.k8s.io",
		},
		"problems and check leave them unchecked",
	},
}

// checkCoverage says what the person's answers lack, in the members that let them list pods.
func (e *examination) checkCoverage(ctx context.Context, usable []searchv1alpha1.Member) (findings []Finding) {
	var all, lacking []string
	for _, need := range clusterWide {
		var refused, members []string
		for _, name := range need.resources {
			resource := schema.ParseGroupResource(name)
			for _, answer := range AskEach(ctx, e.personScope, e.Scope, usable, authorizationv1.ResourceAttributes{Verb: "list", Group: resource.Group, Resource: resource.Resource}) {
				if answer.Err == nil && !answer.Allowed {
					refused, members = append(refused, resource.Resource), append(members, answer.Member)
				}
			}
		}
		if all = append(all, need.resources...); len(members) > 0 {
			finding := note("you may not list %s in %s, so %s", strings.Join(slices.Compact(refused), ", "), distinct(members, ", "), need.cost)
			finding.Link = "answers"
			findings, lacking = append(findings, finding), append(lacking, members...)
		}
	}
	if len(findings) > 0 && e.user != "" {
		findings[0].Fix = fmt.Sprintf("For complete answers, an administrator makes a role in each of those members, and grants it:\n  %s\n  %s",
			shell.Command("kubectl", "--context", "CONTEXT", "create", "clusterrole", "fleet-infrastructure", "--verb", "get,list,watch", "--resource", strings.Join(all, ",")),
			shell.Command("fleetlens", "grant", e.user, "--role", "fleet-infrastructure", "--cluster", distinct(lacking, ","), "-A"))
	}
	return findings
}

func distinct(names []string, separator string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), separator)
}
