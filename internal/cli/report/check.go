package report

import (
	"context"
	"slices"

	"fleetlens.io/fleetlens/internal/query/check"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Checked is how a check has ended.
type Checked struct {
	// Objections counts the findings that are more than information.
	Objections int
	// Complete is set if everything was checked.
	Complete bool
}

// Check reports the findings of the spec's sets, if it has any, and of some rules.
func (a *Asker) Check(ctx context.Context, spec searchv1alpha1.QuerySpec, rules []Rule) (*Report, Checked, error) {
	status := &searchv1alpha1.QueryStatus{Complete: true}
	if spec.Check != nil {
		var err error
		if status, err = a.survey(ctx, spec); err != nil {
			return nil, Checked{}, err
		}
	}
	spec.Check = nil
	for _, rule := range rules {
		findings, isWhole, err := a.applyRule(ctx, spec, rule)
		if err != nil {
			return nil, Checked{}, err
		}
		status.Findings, status.Complete = append(status.Findings, findings...), status.Complete && isWhole
	}
	slices.SortFunc(status.Findings, check.Compare)
	r := &Report{
		header: []string{"severity", "cluster", "kind", "namespace", "name", "check", "message", "fix"},
		none:   noneIn("findings", status), data: append([]searchv1alpha1.Finding{}, status.Findings...),
	}
	result := Checked{Complete: status.Complete}
	for _, f := range status.Findings {
		if f.Severity != searchv1alpha1.SeverityInfo {
			result.Objections++
		}
		r.names = append(r.names, kindName(f.APIVersion, f.Kind)+"/"+f.Name+"@"+f.Cluster)
		r.rows = append(r.rows, []string{string(f.Severity), f.Cluster, f.Kind, f.Namespace, f.Name, f.Check, f.Message, f.Fix})
	}
	if len(status.Verdicts) > 0 {
		r.after = &Report{header: []string{"cluster", "from", "to", "upgrade"}}
		for _, v := range status.Verdicts {
			r.after.rows = append(r.after.rows, []string{v.Cluster, v.From, v.To, string(v.Readiness)})
		}
	}
	return r, result, nil
}
