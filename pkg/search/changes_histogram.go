package search

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/history"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// maxIntervals is how many intervals a histogram may have, and maxCounted how many recorded changes it counts.
const maxIntervals, maxCounted = 500, 100_000

// wantsHistogram reports whether this page has one. Only the first does.
func (t *timeline) wantsHistogram() bool {
	return t.plan.Changes.CountBy != nil && t.plan.page.Change == nil
}

func (t *timeline) checkIntervals() error {
	if t.wantsHistogram() && t.until.Sub(t.since)/t.plan.Changes.CountBy.Duration > maxIntervals {
		return invalid(specPath("changes", "countBy"), "it makes more than %d intervals of the time from since to until", maxIntervals)
	}
	return nil
}

// count returns the histogram of the recorded changes, and of those reconstructed ones that the record lacks.
func (t *timeline) count(ctx context.Context, reconstructed []searchv1alpha1.Change) (*searchv1alpha1.Histogram, error) {
	var marks []history.Mark
	countedSince := t.since
	if t.record != nil {
		search := t.search()
		search.Limit = maxCounted + 1
		var err error
		if marks, err = t.record.Marks(ctx, t.rights, search); err != nil {
			return nil, err
		} else if len(marks) > maxCounted {
			countedSince = time.UnixMicro(marks[maxCounted].Time)
		}
	}
	for _, c := range reconstructed {
		marks = append(marks, history.Mark{Time: c.Time.UnixMicro(), Cluster: c.Cluster, Health: c.Health})
	}
	// After the clock has been set back the timeline goes on to the record's end, which may be any number of intervals away.
	until := slices.MinFunc([]time.Time{t.until, t.askedUntil}, time.Time.Compare)
	return histogramOf(marks, t.since, countedSince, until, t.plan.Changes.CountBy.Duration), nil
}

// histogramOf counts the marks after countedSince. The intervals begin at multiples of their width, so that they stay
// where they are while a client follows the present.
func histogramOf(marks []history.Mark, since, countedSince, until time.Time, interval time.Duration) *searchv1alpha1.Histogram {
	width := interval.Microseconds()
	start := since.UnixMicro() - (since.UnixMicro()%width+width)%width
	intervals := max(until.UnixMicro()-start, 0)/width + 1
	h := &searchv1alpha1.Histogram{
		Start: metav1.NewMicroTime(time.UnixMicro(start)), CountedSince: metav1.NewMicroTime(countedSince), CountedUntil: metav1.NewMicroTime(until),
	}
	places := map[string]int{}
	for _, mark := range marks {
		if mark.Time <= countedSince.UnixMicro() || mark.Time > until.UnixMicro() {
			continue
		}
		if _, isKnown := places[mark.Cluster]; !isKnown {
			places[mark.Cluster] = len(h.Clusters)
			h.Clusters = append(h.Clusters, searchv1alpha1.ChangeCounts{
				Cluster: mark.Cluster, Changes: make([]int32, intervals), Failures: make([]int32, intervals), Recoveries: make([]int32, intervals),
			})
		}
		switch counts, at := h.Clusters[places[mark.Cluster]], (mark.Time-start)/width; mark.Health {
		case "":
			counts.Changes[at]++
		case searchv1alpha1.HealthRecovered:
			counts.Recoveries[at]++
		default:
			counts.Failures[at]++
		}
	}
	slices.SortFunc(h.Clusters, func(a, b searchv1alpha1.ChangeCounts) int { return cmp.Compare(a.Cluster, b.Cluster) })
	return h
}
