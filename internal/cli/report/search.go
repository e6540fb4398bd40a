package report

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Search reports the rows or the groups of a query. A limit of 0 stands for all.
func (a *Asker) Search(ctx context.Context, spec searchv1alpha1.QuerySpec) (*Report, error) {
	status, err := a.ask(ctx, spec)
	if err != nil {
		return nil, err
	}
	r := &Report{data: status, none: "Nothing matches.", wide: map[int]bool{}}
	if len(spec.GroupBy) > 0 {
		r.addGroups(spec, status)
	} else {
		r.addRows(spec, status, a.Now())
	}
	if int64(len(r.rows)) < status.Total {
		a.noteLimit(status.Total, "Showing %d of %d.", len(r.rows), status.Total)
	}
	return r, nil
}

func (r *Report) addGroups(spec searchv1alpha1.QuerySpec, status *searchv1alpha1.QueryStatus) {
	var summed []string
	for _, column := range spec.Columns {
		if !slices.Contains(spec.GroupBy, column.Name) {
			summed = append(summed, column.Name)
		}
	}
	r.header = slices.Concat(spec.GroupBy, []string{"count"}, summed)
	for _, g := range status.Groups {
		var row []string
		for _, name := range spec.GroupBy {
			row = append(row, shown(parsed(g.Key[name])))
		}
		r.names = append(r.names, strings.Join(row, "/"))
		row = append(row, strconv.FormatInt(g.Count, 10))
		for _, name := range summed {
			row = append(row, shown(parsed(g.Sums[name])))
		}
		r.rows = append(r.rows, row)
	}
}

func (r *Report) addRows(spec searchv1alpha1.QuerySpec, status *searchv1alpha1.QueryStatus, now time.Time) {
	kinds := status.Kinds
	if len(status.Rows) > 0 {
		kinds = slices.DeleteFunc(slices.Clone(kinds), func(k searchv1alpha1.QueryKind) bool {
			return !slices.ContainsFunc(status.Rows, func(row searchv1alpha1.Row) bool { return row.Kind == k.Kind && row.APIVersion == k.APIVersion })
		})
	}
	r.rows = make([][]string, len(status.Rows))
	add := func(name string, wide bool, cell func(searchv1alpha1.Row) string) {
		r.wide[len(r.header)], r.header = wide, append(r.header, name)
		for i, row := range status.Rows {
			r.rows[i] = append(r.rows[i], cell(row))
		}
	}
	add("cluster", false, func(row searchv1alpha1.Row) string { return row.Cluster })
	add("kind", len(spec.Kinds) == 1 && len(status.Kinds) == 1, func(row searchv1alpha1.Row) string { return row.Kind })
	add("namespace", !slices.ContainsFunc(kinds, func(k searchv1alpha1.QueryKind) bool { return k.Namespaced }),
		func(row searchv1alpha1.Row) string { return row.Namespace })
	add("name", false, func(row searchv1alpha1.Row) string { return row.Name })
	if len(kinds) == 1 {
		for _, cell := range kinds[0].Cells {
			sorted := slices.ContainsFunc(spec.Sort, func(name string) bool { return strings.EqualFold(strings.TrimPrefix(name, "-"), cell.Name) })
			if cell.Name != "Name" {
				add(cell.Name, !sorted && (cell.Priority > 0 || len(spec.Columns) > 0), func(row searchv1alpha1.Row) string { return shown(parsed(row.Cells[cell.Name])) })
			}
		}
	} else {
		add("status", len(spec.Columns) > 0, summary)
		add("age", len(spec.Columns) > 0, func(row searchv1alpha1.Row) string { return age(row, now) })
	}
	if spec.Text != "" { // a name shows by itself why it matches
		add("match", !slices.ContainsFunc(status.Rows, func(row searchv1alpha1.Row) bool { return !slices.Equal(row.Matches, []string{"name"}) }),
			func(row searchv1alpha1.Row) string { return strings.Join(row.Matches, ", ") })
	}
	for _, column := range spec.Columns {
		add(column.Name, false, func(row searchv1alpha1.Row) string { return shown(parsed(row.Columns[column.Name])) })
	}
	for _, row := range status.Rows {
		r.names = append(r.names, qualifiedName(row))
	}
}

// summary says how an object of any kind is doing, from the cells that kinds commonly have.
func summary(row searchv1alpha1.Row) string {
	cell := func(name string) string { return shown(parsed(row.Cells[name])) }
	var parts []string
	if ready := cell("Ready"); cell("Desired") != "" && ready != "" {
		parts = append(parts, ready+"/"+cell("Desired"))
	} else if ready != "" {
		parts = append(parts, ready)
	}
	for _, name := range []string{"Completions", "Status", "Phase", "Type", "Reason"} {
		if cell(name) != "" {
			parts = append(parts, cell(name))
		}
	}
	return strings.Join(parts, " ")
}

func age(row searchv1alpha1.Row, now time.Time) string {
	return duration.HumanDuration(now.Sub(row.Created.Time))
}
