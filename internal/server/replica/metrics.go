package replica

import (
	"time"

	"k8s.io/component-base/metrics"
)

type collector struct {
	metrics.BaseStableCollector
	replica                                          *Replica
	leading, tasks, terms, leaseAge, spare, passedOn *metrics.Desc
}

// Metrics returns a collector of this replica's part in the election.
func (r *Replica) Metrics() metrics.StableCollector {
	describe := func(name, help string) *metrics.Desc {
		return metrics.NewDesc("fleetlens_replica_"+name, help, nil, nil, metrics.ALPHA, "")
	}
	return &collector{
		replica:  r,
		leading:  describe("leading", "1 if this replica takes itself for the leader."),
		tasks:    describe("leader_tasks", "1 while this replica writes statuses, and does what else only the leader may."),
		terms:    describe("terms_total", "How often this replica has become the leader."),
		leaseAge: describe("lease_age_seconds", "The time since this replica last saw the Lease renewed."),
		spare:    describe("reserved_versions", "How many more versions the leader may issue without renewing the Lease."),
		passedOn: describe("passed_connections", "Open connections that this replica passes to the leader."),
	}
}

func (c *collector) DescribeWithStability(ch chan<- *metrics.Desc) {
	for _, desc := range []*metrics.Desc{c.leading, c.tasks, c.terms, c.leaseAge, c.spare, c.passedOn} {
		ch <- desc
	}
}

func (c *collector) CollectWithStability(ch chan<- metrics.Metric) {
	r, leading := c.replica, 0.0
	v := r.view.Load()
	if v.term != nil {
		leading = 1
		ch <- metrics.NewLazyConstMetric(c.spare, metrics.GaugeValue, float64(max(v.term.standing.Load().reserved-r.fleet.Version(), 0)))
	}
	ch <- metrics.NewLazyConstMetric(c.leading, metrics.GaugeValue, leading)
	ch <- metrics.NewLazyConstMetric(c.tasks, metrics.GaugeValue, float64(r.shifts.Load()))
	ch <- metrics.NewLazyConstMetric(c.terms, metrics.CounterValue, float64(r.terms.Load()))
	ch <- metrics.NewLazyConstMetric(c.leaseAge, metrics.GaugeValue, time.Since(v.seen).Seconds())
	ch <- metrics.NewLazyConstMetric(c.passedOn, metrics.GaugeValue, float64(r.passing.Load()))
}
