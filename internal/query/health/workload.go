package health

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// createRetry is the longest that a controller waits before it tries to create a pod again.
const createRetry = 20 * time.Minute

func keyOf(o *snapshot.Object) workloadKey {
	return workloadKey{snapshot.KindOf(o.Entry), o.Namespace(), o.Name()}
}

func judgeWorkload(j *judge, o *snapshot.Object) *problem {
	key := keyOf(o)
	desired, present, ready := o.Get("spec.replicas").Int(), o.Get("status.replicas").Int(), o.Get("status.readyReplicas").Int()
	switch key.kind {
	case "DaemonSet.apps":
		desired, present, ready = o.Get("status.desiredNumberScheduled").Int(), o.Get("status.currentNumberScheduled").Int(), o.Get("status.numberReady").Int()
	case "ReplicaSet.apps":
		if o.Controller().Kind == "Deployment" { // its pods are known by that owner
			return nil
		}
	}
	if desired == 0 {
		return nil
	}
	refusal, progress, available := o.Condition("ReplicaFailure"), o.Condition("Progressing"), o.Condition("Available")
	p := fromCauses(j.pods.broken[key])
	switch {
	case refusal.Is("True"):
		p = &problem{since: refusal.Since(), reason: cmp.Or(refusal.Reason(), "FailedCreate"), cause: refusalOf(refusal.Message())}
	case p != nil:
	case present < desired && key.kind != "Deployment.apps" && j.pods.active[key] == 0 && j.failedCreate(o) != nil:
		p = j.failedCreate(o)
	case progress.Is("False") && !o.Get("spec.paused").Bool() && (ready < desired || o.Get("status.updatedReplicas").Int() < desired || present > desired):
		p = &problem{since: progress.Since(), reason: cmp.Or(progress.Reason(), "NotProgressing"), cause: "its rollout has stopped making progress"}
	case ready >= desired || j.pods.active[key] > 0 || j.pods.leaving[key] || o.Get("spec.paused").Bool():
		return nil
	// What remains has too few pods, and none that says why. It may be between deleting one and making the next.
	case available.Is("False") && j.isOlder(firstTime(available.Since(), o.Created()), grace),
		!available.Exists() && (present == 0 || !j.Knows("Pod", o.Namespace()) || !j.Knows("Event", o.Namespace())) && j.isOlder(o.Created(), grace):
		p = &problem{since: available.Since(), reason: "NotReady", cause: "it has too few ready pods"}
	default:
		return nil
	}
	p.before = fmt.Sprintf("%d/%d ready: ", ready, desired) + p.before
	if p.severity = warning; ready == 0 {
		p.severity = critical
	}
	j.adopt(p, key)
	return p
}

// fromCauses returns a problem with the cause that most of some have, and since the first of them. It is nil for none.
func fromCauses(all []*problem) *problem {
	if len(all) == 0 {
		return nil
	}
	// Problems that follow from something else come last, so that a workload's own fault is not hidden under a node's.
	votes := map[string]int{}
	for _, p := range all {
		if votes[p.cause]++; p.under == nil {
			votes[p.cause] += len(all)
		}
	}
	main := slices.MaxFunc(all, func(a, b *problem) int { return votes[a.cause] - votes[b.cause] })
	first := slices.MinFunc(all, func(a, b *problem) int { return a.since.Compare(b.since) })
	return &problem{since: first.since, reason: main.reason, cause: main.cause, under: main.under}
}

// adopt puts a workload's pods under its problem, those that have failed too.
func (j *judge) adopt(p *problem, key workloadKey) {
	for _, pod := range slices.Concat(j.pods.broken[key], j.pods.failed[key]) {
		if j.problems[pod.entry] = pod; pod.under == nil {
			pod.under = p
		}
	}
}

// refusedPod is the start of a controller's message, which names another pod at each attempt.
var refusedPod = regexp.MustCompile(`(?s)^.*?(pods "[^"]*" is forbidden: |Error creating: |failed error: )(pods "[^"]*" is forbidden: )?`)

func refusalOf(message string) string {
	return "it cannot create pods: " + refusedPod.ReplaceAllString(message, "")
}

// failedCreate is for the controllers that tell of a refusal only in an event.
func (j *judge) failedCreate(o *snapshot.Object) *problem {
	if event := j.event(o, "FailedCreate"); event != nil && !j.isOlder(lastSeen(event), createRetry) {
		return &problem{since: firstSeen(event), reason: "FailedCreate", cause: refusalOf(event.Get("message").Str)}
	}
	return nil
}

func judgeJob(j *judge, job *snapshot.Object) *problem {
	key, failed := keyOf(job), job.Condition("Failed")
	if job.Condition("Complete").Is("True") || job.Condition("SuccessCriteriaMet").Is("True") || job.Get("spec.suspend").Bool() {
		return nil
	}
	if !failed.Is("True") {
		failed = job.Condition("FailureTarget")
	}
	p, lastTry := fromCauses(j.pods.broken[key]), fromCauses(j.pods.failed[key])
	switch isIdle := job.Get("status.active").Int() == 0 && j.pods.active[key] == 0; {
	case failed.Is("True") && j.isMadeGood(job):
		return nil
	case failed.Is("True"):
		p = &problem{since: failed.Since(), reason: cmp.Or(failed.Reason(), "Failed"), cause: failed.Message()}
		if lastTry != nil && failed.Reason() != "DeadlineExceeded" {
			p.cause = lastTry.cause
		}
	case p != nil:
	case isIdle && j.failedCreate(job) != nil && !job.Get("status.succeeded").Exists():
		p = j.failedCreate(job)
	case isIdle && lastTry != nil && job.Get("status.succeeded").Int() == 0:
		p = lastTry
		p.severity, p.reason = warning, "Retrying"
	default:
		return nil
	}
	j.adopt(p, key)
	return p
}

// isMadeGood reports whether a failed Job's CronJob has had a later run that passed, or has been suspended.
func (j *judge) isMadeGood(job *snapshot.Object) bool {
	owner := job.Controller()
	if owner.Kind != "CronJob" {
		return false
	}
	cron := j.Get("CronJob.batch", job.Namespace(), owner.Name)
	return j.runs[owner.UID].lastPassed.After(beginningOf(job)) ||
		cron != nil && (cron.Get("spec.suspend").Bool() || cron.Get("status.lastSuccessfulTime").Time().After(beginningOf(job)))
}

// runs are the Jobs of one owner.
type runs struct {
	jobs []*cache.Entry
	// lastPassed is when the latest that is complete began.
	lastPassed time.Time
}

func collectRuns(_ context.Context, j *judge) {
	j.runs = map[string]runs{}
	for job := range j.Each("Job.batch", "") {
		for uid := range job.Owners() {
			r := j.runs[uid]
			if r.jobs = append(r.jobs, job.Entry); job.Condition("Complete").Is("True") && beginningOf(job).After(r.lastPassed) {
				r.lastPassed = beginningOf(job)
			}
			j.runs[uid] = r
		}
	}
}

func beginningOf(job *snapshot.Object) time.Time {
	return firstTime(job.Get("status.startTime").Time(), job.Condition("Failed").Since(), job.Get("status.completionTime").Time(), job.Created())
}

func judgeCronJob(j *judge, cron *snapshot.Object) *problem {
	var broken []*problem
	for _, job := range j.runs[cron.UID()].jobs {
		if p := j.problems[job]; p != nil && !job.Deleting() && job.Namespace() == cron.Namespace() {
			broken = append(broken, p)
		}
	}
	if p := fromCauses(broken); p != nil {
		p.severity = warning // a critical Job raises it
		for _, job := range broken {
			job.under = cmp.Or(job.under, p)
		}
		return p
	}
	event := j.event(cron, "")
	if event == nil || cron.Get("spec.suspend").Bool() || !lastSeen(event).After(cron.Get("status.lastScheduleTime").Time().Add(time.Minute)) {
		return nil
	}
	if reason := event.Get("reason").Str; strings.Contains(" FailedCreate MissSchedule UnparseableSchedule InvalidSchedule UnknownTimeZone ", " "+reason+" ") {
		return &problem{since: firstSeen(event), reason: reason, cause: event.Get("message").Str}
	}
	return nil
}
