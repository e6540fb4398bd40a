package health

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/query/snapshot"
)

const (
	customBroken = "`Stalled`, `Failed`, `Failing`, `NotReady` or `Degraded` is true; `Ready`, `Available`, `Healthy`, `Accepted`, `Admitted` or `Programmed` is false, or unknown for long; " +
		"its rollout has passed its deadline; its `phase` is `Failed` or `Error`; its `health` is `Degraded` or `red`. A warning if `Synced` or a route's `ResolvedRefs` is false, " +
		"or for a day after a run has failed"
	customFine = "suspended, paused, stopped, finished or scaled to zero; for 10 minutes, while it says that it is in progress or has not seen its latest spec"

	// operatorGrace is longer than a pod's, since operators wait for clouds and certificate authorities.
	operatorGrace = 2 * grace
)

var (
	atRest     = regexp.MustCompile(`(?i)^(suspend|pause|reconcilepause|stop|halt|hibernat|scaled?(down|tozero)|complete|podcomplete|succe|finish|disabled|notraffic|vminotexists)`)
	inProgress = regexp.MustCompile(`(?i)(ing|progress|^new|^init\w*|^waiting\w*|DependencyNotReady)$`)
	// isFailure tells "Creating" from "Failing", "Missing" and "ErrorCreating".
	isFailure = regexp.MustCompile(`(?i)fail|err|missing|crash|invalid`)
)

// judgeCustom is judgeConditions, but knows a run of a build, a pipeline or a backup. One that has failed stays so for
// good, and counts for a day.
func judgeCustom(j *judge, o *snapshot.Object) *problem {
	p := judgeConditions(j, o)
	ended := firstTime(o.Get("status.completionTimestamp").Time(), o.Get("status.completionTime").Time(), o.Get("status.finishedAt").Time(), o.Condition("Succeeded").Since())
	if p == nil || ended.IsZero() {
		return p
	} else if j.isOlder(ended, 24*time.Hour) {
		return nil
	}
	p.severity, p.since = warning, ended
	return p
}

// judgeConditions goes by the conventions. A Ready that is false counts unless the object says that it is on its way.
func judgeConditions(j *judge, o *snapshot.Object) *problem {
	phase := cmp.Or(o.Get("status.phase").Str, o.Get("status.state").Str, o.Get("status.printableStatus").Str)
	if o.Get("spec.suspend").Bool() || o.Get("spec.paused").Bool() || o.Get("spec.replicas").Raw == "0" ||
		o.Get(`metadata.annotations.crossplane\.io/paused`).Bool() || o.Get(`metadata.annotations.cnpg\.io/hibernation`).Str == "on" ||
		atRest.MatchString(phase) && !isFailure.MatchString(phase) {
		return nil
	}
	var conditions []snapshot.Condition
	for _, list := range slices.Concat([]gjson.Result{o.Get("status.conditions")}, o.Get("status.parents.#.conditions").Array(), o.Get("status.ingress.#.conditions").Array()) {
		for _, item := range list.Array() {
			conditions = append(conditions, snapshot.Condition{Result: item})
		}
	}
	find := func(status string, types ...string) (snapshot.Condition, bool) {
		for _, c := range conditions {
			if c.Is(status) && slices.Contains(types, c.Get("type").Str) && (!atRest.MatchString(c.Reason()) || isFailure.MatchString(c.Reason())) {
				return c, true
			}
		}
		return snapshot.Condition{}, false
	}
	from := func(c snapshot.Condition) *problem {
		state := c.Get("type").Str + " is " + c.Get("status").Str
		return &problem{since: c.Since(), reason: cmp.Or(c.Reason(), "Not"+c.Get("type").Str), cause: cmp.Or(c.Message(), state)}
	}
	_, isWorking := find("True", "Reconciling", "Issuing")
	isWorking = isWorking || inProgress.MatchString(phase) && phase != "Running" && !isFailure.MatchString(phase)
	isOnItsWay := func(c snapshot.Condition) bool {
		seen := c.Get("observedGeneration")
		if !seen.Exists() {
			seen = o.Get("status.observedGeneration")
		}
		isOutdated := seen.Exists() && seen.Int() > 0 && seen.Int() < o.Get("metadata.generation").Int()
		return !j.isOlder(firstTime(c.Since(), o.Created()), operatorGrace) &&
			(c.Is("Unknown") || isOutdated || !isFailure.MatchString(c.Reason()) && (isWorking || inProgress.MatchString(c.Reason())))
	}
	readiness := []string{"Ready", "Available", "Healthy", "Accepted", "Programmed", "Admitted"}
	if _, isServing := find("True", "Available"); isServing && phase == "Progressing" { // a canary may take hours
		readiness = []string{"Ready", "Available"}
	}
	if c, found := find("True", "Stalled", "Failed", "Failing", "NotReady"); found && (c.Get("type").Str != "NotReady" || !isOnItsWay(c)) {
		p := from(c)
		p.reason = cmp.Or(c.Reason(), c.Get("type").Str)
		return p
	}
	for _, status := range []string{"False", "Unknown"} {
		if c, found := find(status, readiness...); found && !isOnItsWay(c) {
			return from(c)
		}
	}
	if c, found := find("False", "Progressing"); found && c.Reason() == "ProgressDeadlineExceeded" {
		return from(c)
	}
	if c, found := find("True", "Degraded"); found {
		p := from(c)
		p.severity, p.reason = warning, cmp.Or(c.Reason(), "Degraded")
		return p
	}
	if c, found := find("False", "Synced", "ResolvedRefs", "Succeeded"); found && !isOnItsWay(c) {
		p := from(c)
		p.severity = warning
		return p
	}
	if _, isReady := find("True", readiness...); !isReady && slices.Contains([]string{"failed", "error", "degraded"}, strings.ToLower(phase)) {
		return &problem{severity: warning, reason: phase, cause: cmp.Or(o.Get("status.message").Str, "its phase is "+phase)}
	}
	if o.Get("status.health").Str == "red" && !inProgress.MatchString(phase) && j.isOlder(o.Created(), operatorGrace) {
		return &problem{reason: "Red", cause: "its health is red"}
	}
	return judgeArgoCD(o, conditions)
}

// judgeArgoCD reads an Application, whose conditions have no status and are there only while they hold.
func judgeArgoCD(o *snapshot.Object, conditions []snapshot.Condition) *problem {
	if health := o.Get("status.health"); health.Get("status").Str == "Degraded" {
		return &problem{since: health.Get("lastTransitionTime").Time(), reason: "Degraded", cause: cmp.Or(health.Get("message").Str, "some of its resources are degraded")}
	}
	for _, c := range conditions {
		if name := c.Get("type").Str; strings.HasSuffix(name, "Error") && !c.Get("status").Exists() {
			return &problem{severity: warning, since: c.Since(), reason: name, cause: c.Message()}
		}
	}
	if sync := o.Get("status.operationState"); (sync.Get("phase").Str == "Failed" || sync.Get("phase").Str == "Error") && o.Get("status.sync.status").Str != "Synced" {
		return &problem{severity: warning, since: sync.Get("finishedAt").Time(), reason: "SyncFailed", cause: sync.Get("message").Str}
	}
	return nil
}
