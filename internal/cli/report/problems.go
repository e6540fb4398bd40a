package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Problems reports what is broken: as a table with a line for each fault, and otherwise with each object.
func (a *Asker) Problems(ctx context.Context, spec searchv1alpha1.QuerySpec) (*Report, error) {
	status, err := a.survey(ctx, spec)
	if err != nil {
		return nil, err
	}
	faults, now := faultsOf(status.Problems), a.Now()
	r := &Report{
		header: []string{"cluster", "kind", "namespace", "name", "reason", "message", "severity", "since", "root"},
		none:   noneIn("problems", status), data: append([]searchv1alpha1.Problem{}, status.Problems...), summary: faultTable(faults, now),
	}
	if since := spec.Problems.Since; since != nil {
		r.none = noneIn("problems that began in the last "+duration.HumanDuration(since.Duration), status)
	}
	var lastChanges []string
	for _, f := range faults {
		for _, p := range slices.Concat(f.roots, f.effects) {
			root := ""
			if p.Root != nil {
				root = kindName(p.Root.APIVersion, p.Root.Kind) + "/" + p.Root.Name
			}
			r.names = append(r.names, kindName(p.APIVersion, p.Kind)+"/"+p.Name+"@"+p.Cluster)
			r.rows = append(r.rows, []string{p.Cluster, p.Kind, p.Namespace, p.Name, p.Reason, p.Message, string(p.Severity), ago(p.Since.Time, now), root})
			lastChanges = append(lastChanges, lastChange(p.LastChange, p.ObjectRef, now))
		}
	}
	r.addIfAny("last change", lastChanges)
	return r, nil
}

func ago(t, now time.Time) string { return duration.HumanDuration(max(now.Sub(t), 0)) }

// addIfAny adds a column, with a cell for each row, unless all are empty.
func (r *Report) addIfAny(name string, cells []string) {
	if slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
		r.header = append(r.header, name)
		for i, cell := range cells {
			r.rows[i] = append(r.rows[i], cell)
		}
	}
}

// lastChange words a change, which may be nil, in a line about an object. It names the change's object if that is another.
func lastChange(c *searchv1alpha1.Change, about searchv1alpha1.ObjectRef, now time.Time) string {
	if c == nil {
		return ""
	}
	text := ago(c.Time.Time, now) + " ago"
	if c.Since != nil && ago(c.Since.Time, now) != ago(c.Time.Time, now) {
		text = ago(c.Since.Time, now) + " to " + text
	}
	if c.Cluster != about.Cluster {
		text += " in " + c.Cluster
	}
	if who := author(c); who != "" {
		text += " by " + who
	}
	text += ", "
	if c.Kind != about.Kind || c.Name != about.Name {
		text += strings.ToLower(c.Kind) + "/" + c.Name + " "
	}
	return text + entry{c}.account()
}

// fault is one group of problems: a root in each of some clusters, and what follows from them.
type fault struct {
	roots, effects []searchv1alpha1.Problem
}

// faultsOf keeps the order of the roots, which the server sends first.
func faultsOf(problems []searchv1alpha1.Problem) (faults []*fault) {
	byGroup := map[string]*fault{}
	for _, p := range problems {
		switch f := byGroup[p.Group]; {
		case f == nil:
			byGroup[p.Group] = &fault{roots: []searchv1alpha1.Problem{p}}
			faults = append(faults, byGroup[p.Group])
		case p.Root == nil:
			f.roots = append(f.roots, p)
		default:
			f.effects = append(f.effects, p)
		}
	}
	return faults
}

func faultTable(faults []*fault, now time.Time) *Report {
	r := &Report{header: []string{"severity", "since", "clusters", "namespace", "object", "reason", "affects", "cause"}}
	var lastChanges []string
	for _, f := range faults {
		r.rows, lastChanges = append(r.rows, f.row(now)), append(lastChanges, f.lastChange(now))
	}
	r.addIfAny("last change", lastChanges)
	return r
}

// lastChange words the latest change to a root or, for a root such as a quota, to what it affects.
func (f *fault) lastChange(now time.Time) string {
	about := f.roots[0].ObjectRef
	if slices.ContainsFunc(f.roots, func(p searchv1alpha1.Problem) bool { return p.Cluster != about.Cluster }) {
		about.Cluster = ""
	}
	return lastChange(cmp.Or(latestChange(f.roots), latestChange(f.effects)), about, now)
}

func latestChange(problems []searchv1alpha1.Problem) (latest *searchv1alpha1.Change) {
	for _, p := range problems {
		if p.LastChange != nil && (latest == nil || p.LastChange.Time.After(latest.Time.Time)) {
			latest = p.LastChange
		}
	}
	return latest
}

func (f *fault) row(now time.Time) []string {
	first := f.roots[0]
	since, cause, clusters := first.Since.Time, first.Message, []string{}
	for _, p := range f.roots {
		if clusters = append(clusters, p.Cluster); p.Since.Time.Before(since) {
			since = p.Since.Time
		}
		if p.Message != first.Message {
			cause = first.Cause
		}
	}
	slices.Sort(clusters)
	kinds, affects := map[string]int{}, []string{}
	for _, p := range f.effects {
		kinds[p.Kind]++
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		affects = append(affects, Count(kinds[kind], kind))
	}
	return []string{
		string(first.Severity), ago(since, now), strings.Join(clusters, ","), first.Namespace, strings.ToLower(first.Kind) + "/" + first.Name,
		first.Reason, strings.Join(affects, ", "), cause,
	}
}
