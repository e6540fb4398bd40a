package server

import (
	"k8s.io/component-base/metrics"

	"fleetlens.io/fleetlens/internal/history"
)

// historyMetrics reads the recorder's figures when it is scraped.
type historyMetrics struct {
	metrics.BaseStableCollector
	recorder                                                   *history.Recorder
	recording, recorded, dropped, failures, bytes, oldest, lag *metrics.Desc
}

func newHistoryMetrics(recorder *history.Recorder) *historyMetrics {
	describe := func(name, help string, labels ...string) *metrics.Desc {
		return metrics.NewDesc("fleetlens_history_"+name, help, labels, nil, metrics.ALPHA, "")
	}
	return &historyMetrics{
		recorder:  recorder,
		recording: describe("recording", "1 if the history's file is open, and the last write to it has passed."),
		recorded:  describe("changes_total", "Changes that have been written."),
		dropped:   describe("dropped_changes_total", "Changes that were not written one by one, and are in a gap."),
		failures:  describe("failures_total", "The times that recording has stopped, or could not start.", "cause"),
		bytes:     describe("bytes", "The size of the history's files."),
		oldest:    describe("oldest_timestamp_seconds", "The time that the history reaches back to."),
		lag:       describe("lag_seconds", "How far the history's file is behind the present."),
	}
}

func (m *historyMetrics) DescribeWithStability(ch chan<- *metrics.Desc) {
	for _, desc := range []*metrics.Desc{m.recording, m.recorded, m.dropped, m.failures, m.bytes, m.oldest, m.lag} {
		ch <- desc
	}
}

func (m *historyMetrics) CollectWithStability(ch chan<- metrics.Metric) {
	stats, recording := m.recorder.Stats(), 0.0
	if stats.Recording {
		recording = 1
	}
	ch <- metrics.NewLazyConstMetric(m.recording, metrics.GaugeValue, recording)
	ch <- metrics.NewLazyConstMetric(m.recorded, metrics.CounterValue, float64(stats.Recorded))
	ch <- metrics.NewLazyConstMetric(m.dropped, metrics.CounterValue, float64(stats.Dropped))
	ch <- metrics.NewLazyConstMetric(m.bytes, metrics.GaugeValue, float64(stats.Bytes))
	ch <- metrics.NewLazyConstMetric(m.oldest, metrics.GaugeValue, float64(max(stats.Oldest.Unix(), 0)))
	ch <- metrics.NewLazyConstMetric(m.lag, metrics.GaugeValue, stats.Lag.Seconds())
	for _, cause := range []history.Cause{history.Full, history.Slow, history.Damaged, history.Locked, history.Unusable} {
		ch <- metrics.NewLazyConstMetric(m.failures, metrics.CounterValue, float64(stats.Failures[cause]), string(cause))
	}
}
