package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// This file works out which of a timeline's members, kinds and times the record has, and says what it has not.

// sameObjects is equal for the two groups that serve events.
func sameObjects(resource schema.GroupVersionResource) schema.GroupResource {
	if resource.Group == "events.k8s.io" {
		resource.Group = ""
	}
	return resource.GroupResource()
}

// chooseStreams asks the members whether the caller may list what the query picks of the record.
func (t *timeline) chooseStreams(ctx context.Context) {
	type source struct {
		member   uint64
		resource schema.GroupResource
	}
	// Two versions of a resource have the same changes. One that is recorded now goes first.
	streams, taken := slices.Clone(t.record.Streams), map[source]bool{}
	slices.SortStableFunc(streams, func(a, b *history.Stream) int {
		return len(a.Gaps("", t.until, t.until)) - len(b.Gaps("", t.until, t.until))
	})
	for _, stream := range streams {
		resource := sameObjects(stream.Resource)
		isNamed := slices.ContainsFunc(t.kinds, func(k *discovery.Resource) bool { return sameObjects(k.GVR) == resource })
		if taken[source{stream.Member, resource}] || !isNamed && (t.kinds != nil || !t.showsUnnamed(stream.Resource) || t.wasGivenUp(stream)) {
			continue
		}
		taken[source{stream.Member, resource}] = true
		namespaces := t.plan.Namespaces
		if own := t.caller.CatalogOf(t.caller.Member(stream.Cluster)).Lookup(stream.Resource); own != nil && !own.Namespaced && isNamed || len(namespaces) == 0 {
			namespaces = []string{""}
		} else if own != nil && !own.Namespaced {
			continue
		}
		for _, namespace := range namespaces {
			if len(t.rights) == maxNamedReads {
				t.miss(stream.Cluster, stream.Resource.GroupResource().String(), "there are more kinds and namespaces than one query reads", nil)
				break
			}
			t.rights = append(t.rights, fleet.Right{Stream: stream, Namespace: namespace, Name: t.plan.Changes.Name})
		}
	}
	t.record.Check(ctx, t.rights)
}

// wasGivenUp reports whether a stream's kind stopped being cached for good before the timeline's time, and still is not.
func (t *timeline) wasGivenUp(stream *history.Stream) bool {
	return stream.EndedBefore(t.since) && !slices.ContainsFunc(t.caller.Cached(t.caller.Member(stream.Cluster)).Streams, func(s ingest.Stream) bool {
		return s.Resource.GVR == stream.Resource && !s.OnDemand
	})
}

// noteCoverage finds what the record lacks of the query, or may not show.
func (t *timeline) noteCoverage() {
	recorded := map[string][]schema.GroupResource{}
	for _, right := range t.rights {
		cluster, resource := right.Stream.Cluster, right.Stream.Resource.GroupResource()
		switch recorded[cluster] = append(recorded[cluster], sameObjects(right.Stream.Resource)); right.Answer {
		case access.Refused:
			own := t.caller.CatalogOf(t.caller.Member(cluster)).Lookup(right.Stream.Resource)
			why := refusalIn(own != nil && own.Namespaced, right.Namespace)
			t.miss(cluster, resource.String(), why, apierrors.NewForbidden(resource, "", nil))
			t.noteState(cluster, searchv1alpha1.MemberForbidden, fmt.Sprintf("%s: %s", resource, why))
		case access.Unknown:
			t.miss(cluster, "", right.Reason, apierrors.NewServiceUnavailable(fmt.Sprintf("cluster %s cannot say what you may list: %s", cluster, right.Reason)))
			t.noteState(cluster, searchv1alpha1.MemberLeftOut, right.Reason)
		default:
			t.answered = true
			t.noteStream(right)
		}
	}
	for _, m := range t.picked {
		t.noteUnrecorded(m, recorded[m.Name])
	}
}

func (t *timeline) noteState(cluster string, state searchv1alpha1.MemberState, message string) {
	if t.states[cluster].State != searchv1alpha1.MemberLeftOut && (state != searchv1alpha1.MemberStale || t.states[cluster].State == "") {
		t.states[cluster] = searchv1alpha1.QueryMember{Name: cluster, State: state, Message: message}
	}
}

// noteStream notes when a stream that the caller may read was not recorded.
func (t *timeline) noteStream(right fleet.Right) {
	stream, what := right.Stream, right.Stream.Resource.GroupResource().String()
	namespaces := right.Only
	if namespaces != nil {
		t.miss(stream.Cluster, what, "you may list them only in "+fleet.Some(namespaces)+", which was checked", nil)
	} else if namespaces = []string{right.Namespace}; right.Namespace == "" && stream.Began("").IsZero() {
		namespaces = stream.Namespaces(t.until)
		t.holes.add(stream.Cluster, what, history.Gap{Since: t.since, Why: "they are recorded only in " + fleet.Some(namespaces)})
		t.remembers = t.remembers || t.kinds != nil
	}
	for _, namespace := range namespaces {
		began, why := stream.Began(namespace), "nothing was recorded before then"
		if began.IsZero() {
			t.holes.add(stream.Cluster, what, history.Gap{Since: t.since, Why: "they are not recorded in namespace " + namespace})
			t.remembers = true
			continue
		} else if began.Before(t.record.Horizon) {
			began, why = t.record.Horizon, "the record reaches back no further"
		} else if t.record.WasDamaged {
			why = "what was recorded before then, if anything, was in a file that became corrupt"
		}
		t.began[recordedKey{stream.Cluster, schema.GroupKind{Group: stream.Resource.Group, Kind: stream.Kind}, namespace}] = began
		if began.After(t.since) {
			t.holes.add(stream.Cluster, what, history.Gap{Since: t.since, Until: began, Why: why})
			t.remembers = true
		}
		gaps := stream.Gaps(namespace, slices.MaxFunc([]time.Time{t.since, began}, time.Time.Compare), t.until)
		if t.record.Behind == "" && t.record.Written.Before(t.until) && t.since.Before(t.until) {
			gaps = append(gaps, history.Gap{Since: t.record.Written, Why: "the history's disk is slow, and it has come no further yet"})
		}
		if t.record.IsAhead {
			gaps = append(gaps, history.Gap{Since: t.since, Why: history.SetBack})
		}
		for _, gap := range gaps {
			if t.holes.add(stream.Cluster, what, gap); gap.Until.IsZero() {
				t.noteState(stream.Cluster, searchv1alpha1.MemberStale, gap.Why)
			}
		}
	}
}

// noteUnrecorded notes the kinds that a member has no record of: those that the query names, or else those that one might expect.
func (t *timeline) noteUnrecorded(m *member.Member, recorded []schema.GroupResource) {
	if len(recorded) == 0 && t.kinds == nil {
		t.holes.add(m.Name, "", history.Gap{Since: t.since, Why: cmp.Or(t.record.Behind, "the record has not begun")})
		t.remembers = true
	}
	due := t.dueForRecording(m)
	for _, own := range t.caller.CatalogOf(m).Resources {
		resource := own.GVR.GroupResource()
		isNamed := slices.ContainsFunc(t.kinds, func(k *discovery.Resource) bool { return k.GVR.GroupResource() == resource })
		isExpected := isNamed || t.kinds == nil && (due[own.GVR] && len(recorded) > 0 || t.caller.Indexes() && len(t.caller.Indexed(m, own)) > 0)
		if isExpected && !slices.Contains(recorded, sameObjects(own.GVR)) {
			t.holes.add(m.Name, resource.String(), history.Gap{Since: t.since, Why: t.caller.WhyUnrecorded(m, resource)})
			t.remembers = t.remembers || isNamed
		}
	}
}

// dueForRecording returns a member's resources that are cached for good, of those that a query without kinds is about.
// One that has never been listed has no record.
func (t *timeline) dueForRecording(m *member.Member) map[schema.GroupVersionResource]bool {
	due, namespaces := map[schema.GroupVersionResource]bool{}, t.plan.Namespaces
	for _, s := range t.caller.Cached(m).Streams {
		isAskedFor := len(namespaces) == 0 || s.Resource.Namespaced && (s.Namespace == "" || slices.Contains(namespaces, s.Namespace))
		if gvr := s.Resource.GVR; isAskedFor && !s.OnDemand && history.Records(gvr.GroupResource()) && t.showsUnnamed(gvr) {
			due[gvr] = true
		}
	}
	return due
}

// showsUnnamed reports whether a query without kinds is about a resource.
func (t *timeline) showsUnnamed(resource schema.GroupVersionResource) bool {
	return t.plan.Changes.All || sameObjects(resource).String() != "events"
}

// describe returns a status that says how far the timeline can be trusted.
func (t *timeline) describe() (*searchv1alpha1.QueryStatus, error) {
	status, err := t.finish()
	if err != nil {
		return nil, err
	}
	h := &searchv1alpha1.HistoryStatus{Since: metav1.NewMicroTime(t.since), Until: metav1.NewMicroTime(t.until), Gaps: t.holes.list()}
	if t.record != nil && t.record.Behind == "" && t.record.Written.Before(t.until) {
		h.Until.Time = slices.MaxFunc([]time.Time{t.since, t.record.Written}, time.Time.Compare)
	}
	for _, began := range t.began {
		if h.RecordedSince == nil || began.Before(h.RecordedSince.Time) {
			h.RecordedSince = new(metav1.NewMicroTime(began))
		}
	}
	for i, m := range status.Members {
		if own, isKnown := t.states[m.Name]; isKnown && (m.State == searchv1alpha1.MemberCurrent || m.State == searchv1alpha1.MemberStale) {
			status.Members[i] = own
		}
	}
	status.History, status.Complete = h, status.Complete && len(h.Gaps) == 0
	status.Warnings = append(status.Warnings, t.describeGaps(h.Gaps)...)
	status.Warnings = append(status.Warnings, t.notes...)
	for _, right := range t.rights {
		k := searchv1alpha1.QueryKind{APIVersion: right.Stream.Resource.GroupVersion().String(), Kind: right.Stream.Kind, Resource: right.Stream.Resource.Resource}
		if own := t.caller.CatalogOf(t.caller.Member(right.Stream.Cluster)).Lookup(right.Stream.Resource); own != nil && right.Answer == access.Allowed &&
			!slices.ContainsFunc(status.Kinds, func(other searchv1alpha1.QueryKind) bool {
				return other.APIVersion == k.APIVersion && other.Kind == k.Kind
			}) {
			k.Namespaced = own.Namespaced
			status.Kinds = append(status.Kinds, k)
		}
	}
	slices.SortFunc(status.Kinds, func(a, b searchv1alpha1.QueryKind) int { return strings.Compare(a.Kind, b.Kind) })
	return status, nil
}

// maxGapWarnings is how many gaps get a warning. The status has them all.
const maxGapWarnings = 8

func (t *timeline) describeGaps(gaps []searchv1alpha1.Gap) (warnings []string) {
	resources := map[string]bool{}
	for _, right := range t.rights {
		resources[right.Stream.Resource.GroupResource().String()] = true
	}
	for _, gap := range gaps[:min(len(gaps), maxGapWarnings)] {
		text := "the history"
		if len(gap.What) > 0 && (len(gap.What) != len(resources) || !resources[gap.What[0]]) {
			text += " of " + fleet.Some(gap.What)
		}
		if len(gap.Clusters) < len(t.members) {
			text += " in " + fleet.Some(gap.Clusters)
		}
		switch isFirst := gap.Since.Time.Equal(t.since); {
		case isFirst && gap.Until == nil:
			text += " is missing"
		case isFirst:
			text += " begins at " + fleet.ClockUp(gap.Until.Time)
		case gap.Until == nil:
			text += " has had a gap since " + fleet.Clock(gap.Since.Time)
		default:
			text += fmt.Sprintf(" has a gap from %s to %s", fleet.Clock(gap.Since.Time), fleet.ClockUp(gap.Until.Time))
		}
		warnings = append(warnings, text+": "+gap.Why)
	}
	if len(gaps) > maxGapWarnings {
		warnings = append(warnings, fmt.Sprintf("the history has %d more gaps", len(gaps)-maxGapWarnings))
	}
	if t.remembers {
		warnings = append(warnings, "what was not recorded is reconstructed from what the clusters remember, which leaves out deletions and much else")
	}
	return warnings
}

// holes collects the gaps of a timeline. The zero value is empty.
type holes []searchv1alpha1.Gap

// add notes a gap in a member's resource, or in all of them for "".
func (h *holes) add(cluster, what string, gap history.Gap) {
	one := searchv1alpha1.Gap{Unchecked: searchv1alpha1.Unchecked{Clusters: []string{cluster}, What: []string{what}, Why: gap.Why}, Since: metav1.NewMicroTime(gap.Since)}
	if !gap.Until.IsZero() {
		one.Until = new(metav1.NewMicroTime(gap.Until))
	}
	*h = append(*h, one)
}

// gapSlack is how far apart the beginnings, and the ends, of gaps may be that are shown as one.
const gapSlack = time.Minute

// endsAlike reports whether a gap overlaps one that began earlier, and ends at about the same time. A member that has just
// joined must not make it seem that the others have no record either.
func endsAlike(earlier, gap searchv1alpha1.Gap) bool {
	if earlier.Until == nil || gap.Until == nil {
		return earlier.Until == gap.Until
	}
	return !earlier.Until.Before(&gap.Since) && earlier.Until.Sub(gap.Until.Time).Abs() <= gapSlack
}

// list puts together the gaps that are about the same, as those of a restart are. The newest comes first.
func (h holes) list() (merged []searchv1alpha1.Gap) {
	slices.SortFunc(h, func(a, b searchv1alpha1.Gap) int {
		return cmp.Or(strings.Compare(a.Why, b.Why), a.Since.Compare(b.Since.Time))
	})
	near := 0 // the merged gaps before this one have another cause, or began too early
	for _, gap := range h {
		for near < len(merged) && (merged[near].Why != gap.Why || gap.Since.Sub(merged[near].Since.Time) > gapSlack) {
			near++
		}
		at := slices.IndexFunc(merged[near:], func(other searchv1alpha1.Gap) bool { return endsAlike(other, gap) })
		if at < 0 {
			merged = append(merged, gap)
			continue
		}
		same := &merged[near+at]
		same.Clusters, same.What = append(same.Clusters, gap.Clusters...), append(same.What, gap.What...)
		if same.Until != nil && same.Until.Before(gap.Until) {
			same.Until = gap.Until
		}
	}
	for i := range merged {
		gap := &merged[i]
		gap.Clusters, gap.What = slices.Compact(slices.Sorted(slices.Values(gap.Clusters))), slices.Compact(slices.Sorted(slices.Values(gap.What)))
		if gap.What[0] == "" {
			gap.What = nil
		}
	}
	slices.SortStableFunc(merged, func(a, b searchv1alpha1.Gap) int { return b.Since.Compare(a.Since.Time) })
	return merged
}
