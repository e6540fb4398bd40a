package report

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// ChangeFormats are the values of -o for changes.
var ChangeFormats = append(slices.Clone(Formats), "diff")

// Changes reports what has changed, newest first, for one of ChangeFormats. A limit of 0 stands for all.
func (a *Asker) Changes(ctx context.Context, spec searchv1alpha1.QuerySpec, format string) (*Report, error) {
	status, err := a.changes(ctx, spec)
	if err != nil {
		return nil, err
	}
	r := changeReport(status.Changes, format, false)
	r.none = noChanges(spec, status)
	return r, nil
}

// SetWindow reads the times, as they were typed, between which to look for changes. For nil, it leaves the present and
// the default span to the server, whose clock is the one that dates the changes.
func (a *Asker) SetWindow(spec *searchv1alpha1.ChangesSpec, sinceText, untilText *string) (err error) {
	now := a.Now()
	until := now
	if untilText != nil {
		if until, err = ParseMoment(*untilText, now); err != nil {
			return fmt.Errorf("--until: %w", err)
		}
	}
	if a.At != nil || until.Before(now) {
		spec.Until = &metav1.MicroTime{Time: until}
	}
	if sinceText == nil {
		return nil
	}
	since, err := ParseMoment(*sinceText, now)
	if err != nil {
		return fmt.Errorf("--since: %w", err)
	} else if since.After(until) {
		return fmt.Errorf("--since (%s) is after --until (%s)", InFull(since), InFull(until))
	}
	spec.Since = &metav1.MicroTime{Time: since}
	return nil
}

// changes returns the newest changes up to the spec's limit, and says so if there are more.
func (a *Asker) changes(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	limit := int(spec.Limit)
	if limit > 0 && limit < math.MaxInt32 {
		spec.Limit++ // a continue token does not promise another change
	}
	status, err := a.survey(ctx, spec)
	if err != nil {
		return nil, err
	} else if status.History == nil {
		return nil, errNoHistory
	}
	if limit > 0 && len(status.Changes) > limit {
		status.Changes = status.Changes[:limit]
		a.noteLimit(-1, "Showing only the newest %s, back to %s. For the older ones, raise --limit (0 is all) or narrow the question.",
			Count(limit, "change"), clock(status.Changes[limit-1].Time.Time))
	}
	return status, nil
}

// noChanges says "none" of no more than was looked at.
func noChanges(spec searchv1alpha1.QuerySpec, status *searchv1alpha1.QueryStatus) string {
	what := "changes"
	if len(spec.Kinds) > 0 {
		what += " to " + strings.TrimSuffix(strings.Join(spec.Kinds, ",")+"/"+spec.Changes.Name, "/")
	}
	text := noneIn(fmt.Sprintf("%s between %s and %s", what, clock(status.History.Since.Time), clock(status.History.Until.Time)), status)
	if !spec.Changes.All {
		text += " --all adds what controllers did, and deletions of what they own."
	}
	return Plain(text)
}

// changeReport takes changes that are newest first.
func changeReport(newestFirst []searchv1alpha1.Change, format string, reverse bool) *Report {
	changes := append([]searchv1alpha1.Change{}, newestFirst...)
	if reverse {
		slices.Reverse(changes)
	}
	for i := range changes {
		if changes[i].Fields == nil { // so that a script can always go through them
			changes[i].Fields = []searchv1alpha1.ChangedField{}
		}
	}
	r := &Report{data: changes}
	switch format {
	case "json", "yaml":
		return r
	case "table":
		r.header = []string{"when", "clusters", "namespace", "object", "by", "change", "id"}
		for _, e := range timeline(newestFirst) {
			r.rows = append(r.rows, e.row())
		}
		if reverse {
			slices.Reverse(r.rows)
		}
		return r
	case "diff":
		r.draw = func(w io.Writer, color bool) {
			for i := range changes {
				painter{w, color}.change(&changes[i])
			}
		}
	}
	r.header = []string{"time", "since", "cluster", "kind", "namespace", "name", "type", "manager", "user", "change", "id"}
	for _, c := range changes {
		since := ""
		if c.Since != nil {
			since = c.Since.Local().Format(time.RFC3339)
		}
		r.names = append(r.names, kindName(c.APIVersion, c.Kind)+"/"+c.Name+"@"+c.Cluster)
		r.rows = append(r.rows, []string{
			c.Time.Local().Format(time.RFC3339), since, c.Cluster, c.Kind, c.Namespace, c.Name, string(c.Type), c.Manager, c.User, entry{&c}.account(), c.ID,
		})
	}
	return r
}

// clock writes a time as the local clock showed it, with the date unless that is today's.
func clock(t time.Time) string {
	return strings.TrimPrefix(t.Local().Format(time.DateTime), time.Now().Format(time.DateOnly)+" ")
}

// interval writes the second date only if it is not the first.
func interval(from, to time.Time) string {
	if date := from.Local().Format(time.DateOnly) + " "; strings.HasPrefix(to.Local().Format(time.DateTime), date) {
		return clock(from) + " to " + to.Local().Format(time.TimeOnly)
	}
	return clock(from) + " to " + to.Local().Format(time.DateTime)
}
