package report

import (
	"context"
	"strconv"
	"strings"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Releases reports the Helm releases that have a text in their name, or in their chart's.
func (a *Asker) Releases(ctx context.Context, spec searchv1alpha1.QuerySpec, text string) (*Report, error) {
	spec.Releases = &searchv1alpha1.ReleasesSpec{}
	status, err := a.survey(ctx, spec)
	if err != nil {
		return nil, err
	}
	r := &Report{header: []string{"cluster", "namespace", "name", "chart", "version", "app version", "revision", "status", "updated"}, none: noneIn("releases", status)}
	releases := []searchv1alpha1.Release{}
	for _, one := range status.Releases {
		if !strings.Contains(strings.ToLower(one.Name+" "+one.Chart), strings.ToLower(text)) {
			continue
		}
		updated := ""
		if one.Updated != nil {
			updated = ago(one.Updated.Time, a.Now())
		}
		releases, r.names = append(releases, one), append(r.names, one.Name+"@"+one.Cluster)
		r.rows = append(r.rows, []string{one.Cluster, one.Namespace, one.Name, one.Chart, one.Version, one.AppVersion, strconv.FormatInt(one.Revision, 10), one.Status, updated})
	}
	r.data = releases
	return r, nil
}

// noneIn says "none" of no more than was looked at.
func noneIn(what string, status *searchv1alpha1.QueryStatus) string {
	if status.Complete {
		return "No " + what + "."
	}
	return "No " + what + " in what could be searched."
}
