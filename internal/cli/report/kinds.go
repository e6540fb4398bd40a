package report

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

var (
	usualKinds = []string{
		"pods", "deployments.apps", "statefulsets.apps", "daemonsets.apps", "jobs.batch", "cronjobs.batch",
		"services", "ingresses.networking.k8s.io", "configmaps", "persistentvolumeclaims",
	}
	usualClusterKinds = []string{"nodes", "namespaces"}
)

// UsualKinds returns the kinds for a search that names none, in a fleet that has cached nothing yet. It leaves out
// those that the caller may not list, and those that lack a field of the selector.
func (a *Asker) UsualKinds(ctx context.Context, spec searchv1alpha1.QuerySpec) (kinds []string, _ error) {
	candidates := usualKinds
	if len(spec.Namespaces) == 0 {
		candidates = slices.Concat(usualKinds, usualClusterKinds)
	}
	var failure error
	for _, kind := range candidates {
		a.asking(Pending{What: kind})
		_, err := a.send(ctx, searchv1alpha1.QuerySpec{
			Scope: spec.Scope, Clusters: spec.Clusters, Namespaces: spec.Namespaces, FieldSelector: spec.FieldSelector, Kinds: []string{kind}, Limit: 1,
		})
		a.answered()
		switch failure = cmp.Or(failure, err); {
		case err == nil:
			kinds = append(kinds, kind)
		case isPartial(err):
			a.leftOut(kind, err)
		case !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err):
			return nil, Explain(err)
		}
	}
	if len(kinds) == 0 {
		return nil, Explain(failure)
	}
	a.note("Searching %s. Name other kinds with --kind.", strings.Join(kinds, ", "))
	return kinds, nil
}
