package report

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/printers"

	"fleetlens.io/fleetlens/internal/query/health"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// watchInterval is the least time between two questions. A slow answer is followed by a rest three times as long.
const watchInterval = 2 * time.Second

// The types of change. A problem is unknown, and not resolved, if it has gone from an answer that could not see it.
const changeNew, changeResolved, changeUnknown = "NEW", "RESOLVED", "UNKNOWN"

type problemChange struct {
	Type string `json:"type"`
	searchv1alpha1.Problem
}

// WatchProblems prints the problems, and then each that comes or goes, until ctx ends. A table has only the roots.
func (a *Asker) WatchProblems(ctx context.Context, spec searchv1alpha1.QuerySpec, out io.Writer, format string) error {
	var since time.Time
	if spec.Problems.Since != nil { // or a problem would seem resolved once it is that old
		since, spec.Problems = time.Now().Add(-spec.Problems.Since.Duration), &searchv1alpha1.ProblemsSpec{}
	}
	table, known := printers.GetNewTabWriter(out), map[string]searchv1alpha1.Problem{}
	for first := true; ; first = false {
		began := time.Now()
		status, err := a.watchOnce(ctx, spec)
		if ctx.Err() != nil || err != nil && first {
			return err
		} else if err == nil {
			changes := changesTo(known, status, since, format == "table")
			if first && len(changes) == 0 {
				fmt.Fprintln(a.Notes, noneIn("problems", status))
			}
			if err := printChanges(table, changes, format, status.Problems); err != nil {
				return err
			}
			table.Flush()
		}
		select {
		case <-time.After(max(watchInterval, 3*time.Since(began))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// watchOnce asks, and repeats the answer's notes only when what they are about has changed.
func (a *Asker) watchOnce(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	var notes strings.Builder
	once := Asker{Queries: a.Queries, Notes: &notes, Progress: a.Progress, Partial: a.Partial, LabelHint: a.LabelHint}
	status, err := once.survey(ctx, spec)
	var state []string
	if err != nil {
		state = []string{err.Error()}
	} else {
		for _, m := range status.Members {
			state = append(state, m.Name+string(m.State))
		}
	}
	if a.noted != nil && !slices.Equal(state, a.noted) && ctx.Err() == nil {
		if err != nil {
			a.notePartial()
			once.note("Warning: nothing is being checked: %v", err)
		} else if status.Complete {
			once.note("Everything is being checked again.")
		}
	}
	if !slices.Equal(state, a.noted) {
		fmt.Fprint(a.Notes, notes.String())
	}
	a.noted = state
	return status, err
}

// changesTo brings the known problems up to date with an answer.
func changesTo(known map[string]searchv1alpha1.Problem, status *searchv1alpha1.QueryStatus, since time.Time, onlyRoots bool) (changes []problemChange) {
	gone := maps.Clone(known)
	for _, p := range status.Problems {
		key := fmt.Sprint(p.ObjectRef)
		before, isKnown := known[key]
		if delete(gone, key); onlyRoots && p.Root != nil || !isKnown && p.Since.Time.Before(since) {
			continue
		}
		if known[key] = p; !isKnown || before.Group != p.Group || before.Severity != p.Severity {
			changes = append(changes, problemChange{changeNew, p})
		}
	}
	for _, p := range slices.SortedFunc(maps.Values(gone), health.Compare) {
		delete(known, fmt.Sprint(p.ObjectRef))
		if couldSee(status, p) {
			changes = append(changes, problemChange{changeResolved, p})
		} else {
			changes = append(changes, problemChange{changeUnknown, p})
		}
	}
	return changes
}

// couldSee reports whether an answer would have had a problem, if that were still there. Most depend on pods.
func couldSee(status *searchv1alpha1.QueryStatus, p searchv1alpha1.Problem) bool {
	resource := ""
	for _, k := range status.Kinds {
		if k.Kind == p.Kind && k.APIVersion == p.APIVersion {
			resource = schema.GroupResource{Group: schema.FromAPIVersionAndKind(k.APIVersion, k.Kind).Group, Resource: k.Resource}.String()
		}
	}
	return resource != "" && int64(len(status.Problems)) == status.Total &&
		slices.ContainsFunc(status.Members, func(m searchv1alpha1.QueryMember) bool { return m.Name == p.Cluster }) &&
		!slices.ContainsFunc(status.Unchecked, func(u searchv1alpha1.Unchecked) bool {
			return slices.Contains(u.Clusters, p.Cluster) && (len(u.What) == 0 || slices.Contains(u.What, resource) || slices.Contains(u.What, "pods"))
		})
}

func printChanges(out io.Writer, changes []problemChange, format string, all []searchv1alpha1.Problem) error {
	for _, change := range changes {
		if format == "json" {
			var text strings.Builder
			if err := (&Report{data: change}).encode(&text, format); err != nil {
				return err
			}
			fmt.Fprint(out, text.String())
			continue
		}
		f := fault{roots: []searchv1alpha1.Problem{change.Problem}}
		for _, p := range all {
			if p.Root != nil && *p.Root == change.ObjectRef {
				f.effects = append(f.effects, p)
			}
		}
		cells := append([]string{time.Now().Format(time.TimeOnly), change.Type}, f.row(time.Now())...)
		if last := f.lastChange(time.Now()); last != "" {
			cells = append(cells, last)
		}
		for i, cell := range cells {
			cells[i] = Plain(cmp.Or(cell, "-"))
		}
		if _, err := fmt.Fprintln(out, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return nil
}
