package health

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/object/quantity"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// noMetricsYet is what an autoscaler says of pods that are too new to have been measured.
var noMetricsYet = regexp.MustCompile(`no metrics returned|did not receive metrics|no pods returned`)

func judgeAutoscaler(j *judge, hpa *snapshot.Object) *problem {
	able, active, limited := hpa.Condition("AbleToScale"), hpa.Condition("ScalingActive"), hpa.Condition("ScalingLimited")
	target := hpa.Get("spec.scaleTargetRef")
	kind := schema.FromAPIVersionAndKind(target.Get("apiVersion").Str, target.Get("kind").Str).GroupKind().String()
	from := func(c snapshot.Condition) *problem {
		return &problem{severity: warning, since: c.Since(), reason: c.Reason(), cause: c.Message()}
	}
	switch {
	case able.Is("False") && !strings.HasPrefix(able.Reason(), "Backoff"):
		return from(able)
	case active.Is("False") && noMetricsYet.MatchString(active.Message()):
		if !j.isOlder(active.Since(), grace) {
			return nil
		}
		p := from(active)
		p.under = j.problemOf(kind, hpa.Namespace(), target.Get("name").Str)
		return p
	case active.Is("False") && active.Reason() != "ScalingDisabled":
		return from(active)
	case !active.Is("False") && limited.Is("True") && limited.Reason() == "TooManyReplicas" && hpa.Get("spec.minReplicas").Int() < hpa.Get("spec.maxReplicas").Int():
		p := from(limited)
		p.cause = "it wants more than its maximum of " + count(hpa.Get("spec.maxReplicas").Int(), "replica")
		return p
	}
	return nil
}

// noteBlockingQuotas finds the quotas that workloads complain of, which need not be used up to the last unit.
func (j *judge) noteBlockingQuotas() {
	j.blockingQuotas = map[[2]string]string{}
	for e, p := range j.problems {
		if quota := exceededQuota.FindStringSubmatch(p.cause); quota != nil {
			key := [2]string{e.Namespace(), quota[1]}
			_, limits, _ := strings.Cut(p.cause, ", used: ")
			j.blockingQuotas[key] = max(j.blockingQuotas[key], "it refuses new pods; used: "+limits)
		}
	}
}

var computeResource = regexp.MustCompile(`^(pods|count/pods|(requests\.|limits\.)?(cpu|memory))$`)

func judgeQuota(j *judge, quota *snapshot.Object) *problem {
	p := &problem{severity: warning, reason: "QuotaExhausted", cause: j.blockingQuotas[[2]string{quota.Namespace(), quota.Name()}]}
	for _, entry := range quota.Get(`metadata.managedFields.#(subresource=="status")#.time`).Array() {
		p.since = entry.Time()
	}
	if p.cause != "" {
		return p
	}
	var full []string
	used := quota.Get("status.used").Map()
	for name, text := range quota.Get("status.hard").ForEach {
		limit, _ := quantity.Parse(text.Str)
		if amount, known := quantity.Parse(used[name.Str].Str); known && computeResource.MatchString(name.Str) && !limit.IsZero() && amount.Cmp(limit) >= 0 {
			full = append(full, fmt.Sprintf("%s %s of %s", name.Str, used[name.Str].Str, text.Str))
		}
	}
	if len(full) == 0 {
		return nil
	}
	p.cause = "it is used up: " + strings.Join(full, ", ")
	return p
}
