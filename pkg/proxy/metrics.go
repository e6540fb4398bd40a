package proxy

import (
	"strconv"
	"sync"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	requestCount = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "fleetlens_requests_total", Help: "Requests to scopes, by scope, inner verb and status code.",
	}, []string{"scope", "verb", "code"})
	requestSeconds = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name: "fleetlens_request_duration_seconds", Help: "How long requests to scopes took, streams aside.",
		Buckets: metrics.ExponentialBuckets(0.001, 4, 9),
	}, []string{"scope", "verb"})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(requestCount, requestSeconds) })
)

// observe counts a request that has ended. Callers cannot make up label values: the scope is one that exists, and
// the verb one of a few.
func (r *request) observe(began time.Time) {
	scope, verb := "", "other"
	if r.caller != nil {
		scope = r.caller.Scope.Name
	}
	switch {
	case r.info == nil || r.info.Verb == "":
	case r.isConnection():
		verb = "connect"
	case r.info.IsResourceRequest:
		verb = r.info.Verb
	case r.info.Verb == "get":
		verb = "discover"
	}
	requestCount.WithLabelValues(scope, verb, strconv.Itoa(r.code)).Inc()
	if verb != "connect" && verb != "watch" {
		requestSeconds.WithLabelValues(scope, verb).Observe(time.Since(began).Seconds())
	}
}
