package search

import (
	"fmt"
	"testing"
	"time"

	"fleetlens.io/fleetlens/internal/history"
)

func TestAHistogramHasEachChangeInItsIntervalAndSort(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	mark := func(cluster string, after time.Duration, health string) history.Mark {
		return history.Mark{Time: noon.Add(after).UnixMicro(), Cluster: cluster, Health: health}
	}
	marks := []history.Mark{
		mark("m2", 2*time.Minute, "Recovered"), mark("m1", time.Minute, ""), mark("m2", time.Minute-time.Microsecond, "NotReady"),
		mark("m1", 40*time.Second, ""), mark("m1", 30*time.Second, ""), mark("m3", 3*time.Minute, ""),
	}
	since, until := noon.Add(30*time.Second), noon.Add(2*time.Minute)
	for countedSince, want := range map[time.Time]string{
		since:                 "[{m1 [1 1 0] [0 0 0] [0 0 0]} {m2 [0 0 0] [1 0 0] [0 0 1]}]",
		noon.Add(time.Minute): "[{m2 [0 0 0] [0 0 0] [0 0 1]}]",
	} {
		h := histogramOf(marks, since, countedSince, until, time.Minute)
		if got := fmt.Sprint(h.Clusters); got != want || !h.Start.Time.Equal(noon) || !h.CountedSince.Time.Equal(countedSince) {
			t.Errorf("counted since %s: got %s from %s, want %s", countedSince, got, h.Start, want)
		}
	}
}
