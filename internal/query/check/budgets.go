package check

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// blockingBudgets finds the PodDisruptionBudgets that would keep a drain from ending.
func blockingBudgets(c *snapshot.Cluster) (findings []Finding) {
	covered := map[*cache.Entry]string{}
	for budget := range c.Each(budgets, "") {
		message, fix := blocksDrains(budget)
		running, pending := podsOf(c, budget)
		if len(running) == 0 && pending > 0 { // no budget protects a pod that has not started
			continue
		}
		for _, pod := range running {
			if other := covered[pod]; other != "" && message == "" {
				message, fix = fmt.Sprintf("it shares pod %s with budget %s, and a pod with two budgets cannot be evicted", pod.Name(), other), "Delete one of the two, or narrow its selector."
			}
			covered[pod] = budget.Name()
		}
		if message != "" {
			findings = append(findings, about(budget.Entry, "upgrade/disruption-budget", critical, message, fix))
		}
	}
	return findings
}

func podsOf(c *snapshot.Cluster, budget *snapshot.Object) (running []*cache.Entry, pending int) {
	var written *metav1.LabelSelector
	_ = json.Unmarshal([]byte(budget.Get("spec.selector").Raw), &written) // without one, it selects nothing
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return nil, 0
	}
	for _, pod := range c.Entries("Pod", budget.Namespace()) {
		switch phase, _ := pod.Field("status.phase"); {
		case pod.Deleting() || !selector.Matches(pod.Labels()):
		case phase == "Pending":
			pending++
		case phase == "Running":
			running = append(running, pod)
		}
	}
	return running, pending
}

func blocksDrains(budget *snapshot.Object) (message, fix string) {
	status := budget.Get("status")
	expected, healthy := status.Get("expectedPods").Int(), status.Get("currentHealthy").Int()
	forbidsAll := slices.Contains([]string{"0", "0%"}, budget.Get("spec.maxUnavailable").String()) || budget.Get("spec.minAvailable").Str == "100%"
	const loosen = "Allow one disruption, as with maxUnavailable: 1, or add a replica."
	switch allowed := budget.Condition("DisruptionAllowed"); {
	case allowed.Is("False") && allowed.Reason() == "SyncFailed":
		return fmt.Sprintf("it allows no disruption, since its pods cannot be counted: %.500s", allowed.Message()), "Give it a minAvailable that is a number."
	case !status.Get("observedGeneration").Exists() && expected == 0 && forbidsAll: // its controller has not counted yet
		return "it allows no disruption, so a drain would never end", loosen
	case expected == 0 || status.Get("disruptionsAllowed").Int() > 0:
		return "", ""
	case healthy < expected && status.Get("desiredHealthy").Int() < expected:
		if healthy == 0 && budget.Get("spec.unhealthyPodEvictionPolicy").Str == "AlwaysAllow" {
			return "", ""
		}
		return fmt.Sprintf("it allows no disruption while only %d of its %d pods are healthy", healthy, expected), "Repair its pods: see fleetlens problems."
	}
	return fmt.Sprintf("it allows no disruption even with all of its %d pods healthy, so a drain would never end", expected), loosen
}
