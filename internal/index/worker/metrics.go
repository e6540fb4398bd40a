package worker

import "k8s.io/component-base/metrics"

// workerMetrics name no member, since anyone who reaches the port may read them.
type workerMetrics struct {
	members, streams, current, queued *metrics.Gauge
	lists                             *metrics.Counter
	operations, retries               *metrics.CounterVec
	bulkSeconds                       *metrics.Histogram
}

func newMetrics() *workerMetrics {
	const prefix = "fleetlens_index_"
	gauge := func(name, help string) *metrics.Gauge {
		return metrics.NewGauge(&metrics.GaugeOpts{Name: prefix + name, Help: help})
	}
	return &workerMetrics{
		members: gauge("members", "The members in this worker's share."),
		streams: gauge("streams", "The streams that it runs: one for each member, resource and namespace."),
		current: gauge("streams_current", "The streams whose records say that they are current."),
		queued:  gauge("queued_bytes", "The operations that are not in the index yet."),
		lists:   metrics.NewCounter(&metrics.CounterOpts{Name: prefix + "lists_total", Help: "The lists that it has begun."}),
		operations: metrics.NewCounterVec(&metrics.CounterOpts{
			Name: prefix + "operations_total", Help: "Operations that were written, rejected by OpenSearch, or dropped with their stream.",
		}, []string{"result"}),
		retries: metrics.NewCounterVec(&metrics.CounterOpts{
			Name: prefix + "retries_total", Help: "Operations to be sent again, because they were throttled or failed.",
		}, []string{"cause"}),
		bulkSeconds: metrics.NewHistogram(&metrics.HistogramOpts{
			Name: prefix + "bulk_duration_seconds", Help: "The time that bulk requests take.", Buckets: metrics.ExponentialBuckets(0.01, 2, 13),
		}),
	}
}

// Metrics returns the worker's metrics, which count only once they are registered.
func (w *Worker) Metrics() []metrics.Registerable {
	m := w.metrics
	return []metrics.Registerable{m.members, m.streams, m.current, m.queued, m.lists, m.operations, m.retries, m.bulkSeconds}
}
