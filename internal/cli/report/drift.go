package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"

	"fleetlens.io/fleetlens/internal/query/drift"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Drift reports how objects differ between members: all that the spec picks, or those of one name.
func (a *Asker) Drift(ctx context.Context, spec searchv1alpha1.QuerySpec, name string) (*Report, *searchv1alpha1.QueryStatus, error) {
	if name != "" {
		spec.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
	}
	status, err := a.ask(ctx, spec)
	if err != nil {
		return nil, nil, err
	}
	unfound := slices.ContainsFunc(status.Warnings, func(warning string) bool { return strings.HasPrefix(warning, drift.NoSuchField) })
	current := slices.DeleteFunc(slices.Clone(status.Members), func(m searchv1alpha1.QueryMember) bool { return m.State != searchv1alpha1.MemberCurrent })
	switch {
	case len(status.Members) < 2:
		return nil, nil, fmt.Errorf("nothing was compared: that takes 2 clusters, and the query picks %d", len(status.Members))
	case status.Total == 0 && len(current) < 2:
		return nil, nil, fmt.Errorf("cannot compare: that takes 2 clusters whose objects are current, and there are %d of %d", len(current), len(status.Members))
	case status.Matched == 0 && name != "":
		return nil, nil, fmt.Errorf("%s/%s is not in any cluster that could be compared", strings.Join(spec.Kinds, ","), name)
	case status.Matched == 0:
		return nil, nil, errors.New("nothing was compared: no object matches, so check the namespace and the selector")
	case status.Total == 0 && unfound:
		return nil, nil, errors.New("a --field was not compared, because no object has it: check its path")
	}
	r := &Report{
		header: []string{"kind", "namespace", "name", "field", "clusters", "value"}, data: status,
		none: fmt.Sprintf("No drift in %s across %s.", Count(status.Matched, "object"), Count(len(current), "cluster")),
	}
	r.draw = func(w io.Writer, color bool) {
		for _, d := range status.Drift {
			painter{w, color}.drift(d, spec.Drift.Baseline)
		}
		fmt.Fprintf(w, "Drift in %d of %s.\n", status.Total, Count(status.Matched, "object"))
	}
	for _, d := range status.Drift {
		r.names = append(r.names, kindName(d.APIVersion, d.Kind)+"/"+d.Name)
		add := func(field string, clusters []string, value string) {
			if len(clusters) > 0 {
				r.rows = append(r.rows, []string{d.Kind, d.Namespace, d.Name, field, strings.Join(clusters, " "), value})
			}
		}
		add("", d.Missing, "<missing>")
		add("", d.Unknown, "<unknown>")
		for _, f := range d.Fields {
			for i, value := range f.Values {
				add(f.Path, d.Variants[i].Clusters, parsed(value).String())
			}
		}
	}
	return r, status, nil
}

const bold, red, green, yellow = "1", "31", "32", "33"

type painter struct {
	w     io.Writer
	color bool
}

func (p painter) line(style, format string, args ...any) {
	text := Plain(fmt.Sprintf(format, args...))
	if p.color && style != "" {
		text = "\x1b[" + style + "m" + text + "\x1b[0m"
	}
	fmt.Fprintln(p.w, text)
}

func (p painter) drift(d searchv1alpha1.Drift, baseline string) {
	title := kindName(d.APIVersion, d.Kind) + "/" + d.Name
	if d.Namespace != "" {
		title += " in namespace " + d.Namespace
	}
	p.line(bold, "%s", title)
	if len(d.Missing) > 0 {
		p.line(yellow, "  missing in %s", strings.Join(d.Missing, ", "))
	}
	if len(d.Unknown) > 0 {
		p.line("", "  unknown in %s", strings.Join(d.Unknown, ", "))
	}
	if baseline != "" && len(d.Fields) > 0 && !slices.Contains(d.Variants[0].Clusters, baseline) {
		p.line("", "  compared with %s in place of %s", d.Variants[0].Clusters[0], baseline)
	}
	for _, f := range d.Fields {
		p.line("", "  %s", f.Path)
		var values []string
		holders := map[string][]string{}
		for i, value := range f.Values {
			text := "<not set>"
			if json := parsed(value); json.Raw != "" && json.Raw != "null" {
				text = json.Raw
			}
			if holders[text] == nil {
				values = append(values, text)
			}
			holders[text] = append(holders[text], d.Variants[i].Clusters...)
		}
		for i, value := range values {
			style, sign := green, "+"
			if i == 0 {
				style, sign = red, "-"
			}
			p.line(style, "  %s %s: %s", sign, strings.Join(slices.Sorted(slices.Values(holders[value])), ", "), value)
		}
	}
	p.line("", "")
}
