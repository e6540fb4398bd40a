package server

import (
	"time"

	"k8s.io/component-base/metrics"

	"fleetlens.io/fleetlens/internal/agent/hub"
	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
)

// memberMetrics reads the members' state when it is scraped, so a member that leaves takes its series with it.
type memberMetrics struct {
	metrics.BaseStableCollector
	fleet fleet.Privileged
	// agents is nil in a server without a host.
	agents *hub.Hub

	ready, staleness, objects, bytes, restarts, tunnels, expiry, unrenewed *metrics.Desc
}

func newMemberMetrics(f fleet.Privileged, agents *hub.Hub) *memberMetrics {
	describe := func(name, help string) *metrics.Desc {
		return metrics.NewDesc("fleetlens_member_"+name, help, []string{"member"}, nil, metrics.ALPHA, "")
	}
	return &memberMetrics{
		fleet:     f,
		agents:    agents,
		ready:     describe("ready", "1 if the member answers and impersonation arrives."),
		staleness: describe("staleness_seconds", "The age of the member's stalest data, or 0 if all is current."),
		objects:   describe("objects", "The member's objects in the cache."),
		bytes:     describe("bytes", "The memory that the member's objects take."),
		restarts:  describe("stream_restarts_total", "Lists and watches of the member that failed or were cut."),
		expiry:    describe("token_expiration_timestamp_seconds", "When the first of the member's tokens expires, if any is known to."),
		unrenewed: describe("token_renewal_failing", "1 while the renewal of the member's tokens keeps failing. Only the leader renews them."),
		tunnels:   describe("tunnels", "The tunnels that the member's agents have open to this process. Only the leader has any."),
	}
}

func (m *memberMetrics) DescribeWithStability(ch chan<- *metrics.Desc) {
	for _, desc := range []*metrics.Desc{m.ready, m.staleness, m.objects, m.bytes, m.restarts, m.tunnels, m.expiry, m.unrenewed} {
		ch <- desc
	}
}

func (m *memberMetrics) CollectWithStability(ch chan<- metrics.Metric) {
	for _, member := range m.fleet.Members() {
		report := m.fleet.Report(member)
		var usage cache.Usage
		var ready, staleness float64
		for _, stream := range report.Streams {
			usage = cache.Usage{Objects: usage.Objects + stream.Objects, Bytes: usage.Bytes + stream.Bytes}
			if !stream.StaleSince.IsZero() {
				staleness = max(staleness, time.Since(stream.StaleSince).Seconds())
			}
		}
		if member.Health().Ready() {
			ready = 1
		}
		ch <- metrics.NewLazyConstMetric(m.ready, metrics.GaugeValue, ready, member.Name)
		ch <- metrics.NewLazyConstMetric(m.staleness, metrics.GaugeValue, staleness, member.Name)
		ch <- metrics.NewLazyConstMetric(m.objects, metrics.GaugeValue, float64(usage.Objects), member.Name)
		ch <- metrics.NewLazyConstMetric(m.bytes, metrics.GaugeValue, float64(usage.Bytes), member.Name)
		ch <- metrics.NewLazyConstMetric(m.restarts, metrics.CounterValue, float64(report.Restarts), member.Name)
		if expiry := member.Spec().Expiry(); !expiry.IsZero() {
			ch <- metrics.NewLazyConstMetric(m.expiry, metrics.GaugeValue, float64(expiry.Unix()), member.Name)
		}
		var failing float64
		if member.Spec().IsRenewed() && member.RenewalFailure() != "" {
			failing = 1
		}
		ch <- metrics.NewLazyConstMetric(m.unrenewed, metrics.GaugeValue, failing, member.Name)
	}
	if m.agents != nil {
		for name, open := range m.agents.Tunnels() {
			ch <- metrics.NewLazyConstMetric(m.tunnels, metrics.GaugeValue, float64(open), name)
		}
	}
}
