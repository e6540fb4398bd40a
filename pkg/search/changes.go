package search

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/member/discovery"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const defaultWindow, maxChangeIDs = time.Hour, 1000

// timeline is one page of a query about changes. It has what is recorded and, of the times and kinds that are not, what
// the members remember.
type timeline struct {
	*survey
	// kinds is nil if the query names none.
	kinds        []*discovery.Resource
	since, until time.Time
	// askedUntil is until before the record has had its say.
	askedUntil time.Time

	// record is nil if the server has none, or cannot read it.
	record *fleet.Record
	rights []fleet.Right
	// began has the time from which each member's kind is recorded, by namespace, with "" for all that are asked for.
	began map[recordedKey]time.Time
	holes holes
	// remembers is set if some of the time has to be reconstructed.
	remembers bool
	states    map[string]searchv1alpha1.QueryMember
}

type recordedKey struct {
	cluster   string
	kind      schema.GroupKind
	namespace string
}

// changeCursor is the last change of a page.
type changeCursor struct {
	Time int64
	ID   string
}

func compareChanges(a, b searchv1alpha1.Change) int {
	return cmp.Or(b.Time.Compare(a.Time.Time), strings.Compare(a.ID, b.ID))
}

// changes answers with what has changed.
func (s *survey) changes(ctx context.Context) (*searchv1alpha1.QueryStatus, error) {
	t := &timeline{survey: s, began: map[recordedKey]time.Time{}, states: map[string]searchv1alpha1.QueryMember{}}
	if err := cmp.Or(t.setWindow(), t.checkIntervals(), t.resolveKinds(ctx)); err != nil {
		return nil, err
	}
	found, err := t.readRecord(ctx)
	if err != nil {
		return nil, err
	}
	if len(t.plan.changeIDs) > 0 && len(found.Changes) == len(t.plan.changeIDs) { // the record has all that is asked for
		t.remembers = false
	}
	var remembered []searchv1alpha1.Change
	if t.remembers {
		if remembered, err = s.reconstruct(ctx, t.kinds, t.since, t.until); err != nil {
			return nil, err
		}
		remembered = slices.DeleteFunc(remembered, func(c searchv1alpha1.Change) bool { return !t.recordLacks(&c, found) })
	}
	status, err := t.describe()
	if err == nil && t.wantsHistogram() {
		status.History.Histogram, err = t.count(ctx, remembered)
	}
	if err != nil {
		return nil, err
	}
	if found.HasMore { // what is older than the record's part belongs on a later page
		remembered = slices.DeleteFunc(remembered, func(c searchv1alpha1.Change) bool { return c.Time.Before(&found.Changes[len(found.Changes)-1].Time) })
	}
	t.cut(status, append(found.Changes, remembered...), found.HasMore)
	return status, nil
}

func (t *timeline) setWindow() error {
	spec := t.plan.Changes
	if t.until = t.plan.page.Now.Truncate(time.Microsecond); spec.Until != nil && spec.Until.Time.Before(t.until) {
		t.until = spec.Until.Time
	}
	if t.since = t.until.Add(-defaultWindow); spec.Since != nil {
		t.since = spec.Since.Time
	}
	if spec.Until != nil && t.since.After(spec.Until.Time) {
		return invalid(specPath("changes", "since"), "it is after until")
	} else if t.since.After(t.until.Add(time.Minute)) {
		return invalid(specPath("changes", "since"), "it is in the future: the server's clock says %s", fleet.Clock(t.until))
	}
	t.until = slices.MaxFunc([]time.Time{t.since, t.until}, time.Time.Compare)
	t.askedUntil = t.until
	return nil
}

func (t *timeline) resolveKinds(ctx context.Context) error {
	if len(t.picked) == 0 || len(t.plan.Kinds) == 0 {
		return nil
	}
	reads, err := t.namedReads(ctx, t.plan, t.picked)
	for _, r := range reads {
		if !slices.Contains(t.kinds, r.resource) {
			t.kinds = append(t.kinds, r.resource)
		}
	}
	return err
}

// readRecord returns the page's part of the record, and notes what that lacks.
func (t *timeline) readRecord(ctx context.Context) (*history.Found, error) {
	record, err := t.caller.Record(ctx, t.picked, t.until)
	var found *history.Found
	if err == nil {
		if t.record = record; record.IsAhead && t.plan.Changes.Until == nil && !t.caller.IsPast() {
			t.until = record.Written
		}
		t.chooseStreams(ctx)
		found, err = record.Changes(ctx, t.rights, t.search())
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		why := err.Error()
		if errors.Is(err, fleet.ErrNoHistory) {
			why = "nothing is recorded without --history-dir"
		}
		t.record, t.remembers = nil, true
		for _, m := range t.picked {
			t.holes.add(m.Name, "", history.Gap{Since: t.since, Why: why})
		}
		return &history.Found{}, nil
	}
	record.Horizon = found.Horizon
	t.noteCoverage()
	return found, nil
}

func (t *timeline) search() history.Search {
	s := history.Search{Since: t.since, Until: t.until, All: t.plan.Changes.All, IDs: t.plan.changeIDs, Limit: t.plan.page.limit}
	if t.record.Written.Before(s.Until) && t.record.Behind == "" { // the disk is slow, and what comes next is still to be written
		s.Until = t.record.Written
	}
	if last := t.plan.page.Change; last != nil && last.Time <= s.Until.UnixMicro() {
		s.Until, s.Limit = time.UnixMicro(last.Time), s.Limit+1
	}
	if t.plan.LabelSelector != "" {
		selectors := map[string]labels.Selector{}
		for _, m := range t.picked {
			selectors[m.Name] = labels.NewSelector().Add(t.plan.selection.In(m.Name).Labels...)
		}
		s.Keep = func(c *searchv1alpha1.Change, set labels.Set) bool { return selectors[c.Cluster].Matches(set) }
	}
	return s
}

// recordLacks reports whether a change that a member remembers is missing from the record.
func (t *timeline) recordLacks(c *searchv1alpha1.Change, found *history.Found) bool {
	key := recordedKey{cluster: c.Cluster, kind: schema.FromAPIVersionAndKind(c.APIVersion, c.Kind).GroupKind()}
	began, isRecorded := t.began[key]
	if key.namespace = c.Namespace; !isRecorded {
		began, isRecorded = t.began[key]
	}
	// A member remembers only the second, so what it puts just before the record's beginning may be in the record.
	return !isRecorded || c.Time.Time.Before(began) && !slices.ContainsFunc(found.Changes, func(recorded searchv1alpha1.Change) bool {
		return recorded.ObjectRef == c.ObjectRef && recorded.Time.Sub(c.Time.Time) < time.Second
	})
}

// cut gives a status its page of some changes.
func (t *timeline) cut(status *searchv1alpha1.QueryStatus, all []searchv1alpha1.Change, hasMore bool) {
	p := t.plan.page
	if p.Change != nil {
		last := searchv1alpha1.Change{ID: p.Change.ID, Time: metav1.NewMicroTime(time.UnixMicro(p.Change.Time))}
		all = slices.DeleteFunc(all, func(c searchv1alpha1.Change) bool { return compareChanges(c, last) <= 0 })
	}
	slices.SortFunc(all, compareChanges)
	status.Changes = all[:min(len(all), p.limit)]
	status.Total, status.Matched = int64(len(status.Changes)), int64(len(status.Changes))
	if len(all) > 0 && (hasMore || len(all) > p.limit) {
		next, last := p.token, status.Changes[len(status.Changes)-1]
		next.Version, next.Change = t.caller.Version(), &changeCursor{last.Time.UnixMicro(), last.ID}
		status.Continue = next.String()
	}
	if p.Change == nil && t.kinds == nil && len(status.Kinds) > 0 {
		var names []string
		for _, k := range status.Kinds {
			names = append(names, k.Resource)
		}
		status.Warnings = append(status.Warnings, "other kinds are looked at only if they are named; these were: "+strings.Join(slices.Compact(names), ", "))
	}
}
