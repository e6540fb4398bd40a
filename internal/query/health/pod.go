package health

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// mountGrace is how long a pod may fail to get its volumes or its network, as it does while a node sets them up.
	mountGrace = 30 * time.Second
	// A container that has crashed flappingRestarts times counts as crashing until it has outlived its last run, if that was short.
	flappingRestarts = 3
	// maxProbation is the longest that it has to run for that.
	maxProbation = 2 * grace
)

// podState is how a pod is doing, apart from being a problem. The zero value is that of a pod which is ready.
type podState int

const (
	ready podState = iota
	// working is a pod that runs to completion, and need not be ready.
	working
	starting
	finished
)

type workloadKey struct{ kind, namespace, name string }

// pods is what has been learnt of a cluster's pods.
type pods struct {
	// steady and succeeded count those whose facts tell enough. The others are judged, and states has those of them
	// that are not ready.
	steady, succeeded int64
	judged            []*cache.Entry
	states            map[*cache.Entry]podState
	// deadNodes has the problems of the nodes that are not ready, by name.
	deadNodes map[string]*problem
	// broken has the problems of each workload's pods. failed has its pods that have failed, which are problems only
	// if the workload is one. active counts its pods that are starting or at work.
	broken, failed map[workloadKey][]*problem
	active         map[workloadKey]int
	// leaving has the workloads with a pod that is on its way out.
	leaving map[workloadKey]bool
}

func judgePods(ctx context.Context, j *judge) {
	j.pods = pods{
		states: map[*cache.Entry]podState{}, broken: map[workloadKey][]*problem{}, failed: map[workloadKey][]*problem{},
		active: map[workloadKey]int{}, leaving: map[workloadKey]bool{}, deadNodes: j.deadNodes(),
		steady: j.Counted.Steady, succeeded: j.Counted.Succeeded,
	}
	var staying []*cache.Entry
	settledBefore := SettledBefore(j.now)
	for _, e := range j.Entries("Pod", "") {
		switch facts := e.Facts(); {
		case e.Deleting(): // these come first, since others may be waiting for their place
			j.pods.judged = append(j.pods.judged, e)
			j.judgePod(snapshot.Open(e))
		case facts.State == podfacts.Succeeded:
			j.pods.succeeded++
		case facts.State == podfacts.Steady && facts.Restarted().Before(settledBefore) && j.deadNodeOf(e) == nil:
			j.pods.steady++
		default:
			staying = append(staying, e)
		}
	}
	j.pods.judged = append(j.pods.judged, staying...)
	for _, e := range staying {
		if ctx.Err() != nil {
			return
		}
		pod := snapshot.Open(e)
		if status := pod.Get("status"); status.Get("phase").Str == "Succeeded" {
			j.pods.states[e] = finished
		} else if !isPlainlyWell(status) || j.deadNodeOf(e) != nil {
			j.judgePod(pod)
		}
	}
}

// SettledBefore returns the time before which a steady pod must last have restarted to be sure to be no problem of its
// own. Such a pod is counted without being opened, unless it is being deleted or its node is not ready.
func SettledBefore(now time.Time) time.Time { return now.Add(-maxProbation) }

// stateOf returns how a pod is doing.
func (p *pods) stateOf(e *cache.Entry) podState {
	if e.Facts().State == podfacts.Succeeded && !e.Deleting() {
		return finished
	}
	return p.states[e]
}

// isPlainlyWell reports whether the kubelet calls a pod ready, and has nothing to say against that.
func isPlainlyWell(status gjson.Result) bool {
	return status.Get("phase").Str == "Running" && status.Get(`conditions.#(type=="Ready").status`).Str == "True" &&
		!strings.Contains(status.Raw, `"lastState":{"terminated"`) && !strings.Contains(status.Raw, `"waiting":`)
}

func (j *judge) deadNodes() map[string]*problem {
	dead := map[string]*problem{}
	for _, node := range j.Entries("Node", "") {
		if p := j.problems[node]; p != nil && p.reason == nodeNotReady {
			dead[node.Name()] = p
		}
	}
	return dead
}

func (j *judge) deadNodeOf(pod *cache.Entry) *problem {
	if len(j.pods.deadNodes) == 0 {
		return nil
	}
	name, _ := pod.Field(cache.FieldNode)
	return j.pods.deadNodes[name]
}

func (j *judge) judgePod(pod *snapshot.Object) {
	owner := j.Workload(pod)
	if owner.GroupKind() != "Deployment.apps" { // a ReplicaSet of another owner is judged itself
		owner = pod.Controller()
	}
	key, phase := workloadKey{owner.GroupKind(), pod.Namespace(), strings.Clone(owner.Name)}, pod.Get("status.phase").Str
	state, node := starting, j.deadNodeOf(pod.Entry)
	var p *problem
	switch hasEnded := phase == "Succeeded" || phase == "Failed"; {
	case pod.Deleting():
		if p = j.stuckInDeletion(pod); p != nil {
			p.follow(node)
		}
		j.pods.states[pod.Entry] = starting
		j.pods.leaving[key] = j.pods.leaving[key] || p == nil
		// Other controllers have replaced it already.
		if j.note(pod, p); p != nil && (key.kind == "StatefulSet.apps" || key.kind == "DaemonSet.apps") {
			j.pods.broken[key] = append(j.pods.broken[key], p)
		}
		return
	case hasEnded:
		j.pods.states[pod.Entry] = finished
		j.noteFailedPod(pod, key)
		return
	case node != nil:
		p = &problem{since: node.since, reason: "NodeNotReady", cause: "node " + node.entry.Name() + " is not ready", under: node}
	case pod.Get("spec.nodeName").Str == "" && !pod.Get("status.containerStatuses").Exists():
		p = j.unscheduled(pod, key)
	default:
		state, p = j.judgeContainers(pod)
	}
	if state != ready {
		j.pods.states[pod.Entry] = state
	}
	if j.note(pod, p); p == nil {
		if state != ready {
			j.pods.active[key]++
		}
		return
	}
	if owner.Name != "" && owner.Kind != "Node" {
		p.severity = warning // its workload knows whether others stand in for it
	}
	j.pods.broken[key] = append(j.pods.broken[key], p)
}

// noteFailedPod leaves a failed pod for its owner to judge, since most owners make another.
func (j *judge) noteFailedPod(pod *snapshot.Object, owner workloadKey) {
	if pod.Labels().Get("app.kubernetes.io/managed-by") == "kubectl-debug" || owner.name == "" && strings.HasPrefix(pod.Name(), "node-debugger-") ||
		pod.Get(`metadata.annotations.debug\.openshift\.io/source-container`).Exists() {
		return
	}
	p := &problem{severity: warning, reason: pod.Get("status.reason").Str, cause: pod.Get("status.message").Str, since: pod.Condition("Ready").Since()}
	for _, c := range containerStatuses(pod) {
		if ended := c.Get("state.terminated"); ended.Get("exitCode").Int() != 0 && p.cause == "" {
			p.reason, p.cause, p.since = cmp.Or(p.reason, ended.Get("reason").Str), exitOf(c, ended), ended.Get("finishedAt").Time()
		}
	}
	p.reason, p.cause = cmp.Or(p.reason, "Failed"), cmp.Or(p.cause, "it has failed")
	if j.note(pod, p); owner.name != "" && (owner.kind != "Job.batch" || j.Find(owner.kind, owner.namespace, owner.name) != nil) {
		delete(j.problems, pod.Entry)
		j.pods.failed[owner] = append(j.pods.failed[owner], p)
	}
}

func containerStatuses(pod *snapshot.Object) []gjson.Result {
	return slices.Concat(pod.Get("status.initContainerStatuses").Array(), pod.Get("status.containerStatuses").Array())
}

func exitOf(container, ended gjson.Result) string {
	text := fmt.Sprintf("container %s exited with %d", container.Get("name").Str, ended.Get("exitCode").Int())
	if reason := ended.Get("reason").Str; reason == "StartError" || reason == "ContainerCannotRun" {
		return text + ": " + ended.Get("message").Str
	} else if reason != "" {
		return text + " (" + reason + ")"
	}
	return text
}

// startOf returns when a pod was made, or its node first saw it.
func startOf(pod *snapshot.Object) time.Time {
	return firstTime(pod.Get("status.startTime").Time(), pod.Created())
}

// nodeCounts are the numbers in a scheduler's message, which differ between clusters that have one fault.
var nodeCounts = regexp.MustCompile(`^\d+/\d+ nodes are available: |(^|, |: )\d+ `)

func (j *judge) unscheduled(pod *snapshot.Object, owner workloadKey) *problem {
	scheduled := pod.Condition("PodScheduled")
	since := firstTime(scheduled.Since(), pod.Created())
	isNew := !j.isOlder(since, grace)
	var claim *problem
	claims := pod.Get("spec.volumes.#.persistentVolumeClaim.claimName").Array()
	for _, name := range claims {
		claim = cmp.Or(claim, j.problemOf("PersistentVolumeClaim", pod.Namespace(), name.Str))
	}
	switch {
	case scheduled.Reason() == "SchedulingGated" || pod.Get("spec.schedulingGates.0").Exists():
		return nil
	case !scheduled.Is("False") && claim != nil:
		return &problem{reason: "Pending", cause: "it waits for claim " + claim.entry.Name(), under: claim}
	case !scheduled.Is("False") && isNew:
		return nil
	case !scheduled.Is("False"):
		return &problem{reason: "Pending", cause: "scheduler " + cmp.Or(pod.Get("spec.schedulerName").Str, "default-scheduler") + " has not taken it up"}
	}
	p := &problem{since: since, reason: cmp.Or(scheduled.Reason(), "Unschedulable"), under: claim}
	message, _, _ := strings.Cut(scheduled.Message(), " preemption:")
	message, _, _ = strings.Cut(message, " no new claims to deallocate")
	if p.cause = message; strings.Contains(message, " nodes are available: ") {
		p.before = nodeCounts.FindString(message)
		p.cause = nodeCounts.ReplaceAllString(strings.TrimPrefix(message, p.before), "$1")
	}
	waitsForClaim := len(claims) > 0 && strings.Contains(message, "unbound immediate")
	makingRoom := owner.name != "" && j.pods.leaving[owner] || pod.Get("status.nominatedNodeName").Exists() || j.event(pod, scaleUpEvent) != nil || j.event(pod, nominatedEvent) != nil
	if p.under == nil && isNew && (makingRoom || waitsForClaim || j.hasJoiningNode() && strings.Contains(message, "taint")) {
		return nil
	}
	return p
}

func (j *judge) hasJoiningNode() bool {
	return slices.ContainsFunc(j.Entries("Node", ""), func(node *cache.Entry) bool {
		return !j.isOlder(node.Created(), grace) && j.problems[node] == nil && !snapshot.Open(node).Condition("Ready").Is("True")
	})
}

// judgeContainers judges a pod that is on a working node. Ephemeral containers are a person's own, and do not count.
func (j *judge) judgeContainers(pod *snapshot.Object) (podState, *problem) {
	readiness, statuses := pod.Condition("Ready"), containerStatuses(pod)
	state := starting
	if readiness.Is("True") {
		state = ready
	}
	for _, c := range statuses {
		if p := j.failing(pod, c); p != nil {
			if state != ready {
				p.since = firstTime(readiness.Since(), startOf(pod))
			}
			return state, p
		}
	}
	isRunning := pod.Get("status.phase").Str == "Running"
	switch policy := pod.Get("spec.restartPolicy").Str; {
	case state == ready:
		return ready, nil
	case isRunning && (policy == "Never" || policy == "OnFailure"):
		return working, nil
	case isRunning:
		return starting, j.unready(pod, statuses)
	}
	return starting, j.notStarted(pod, statuses)
}

// failing returns the problem of a container that cannot start, or does not stay up.
func (j *judge) failing(pod *snapshot.Object, c gjson.Result) *problem {
	name, waiting, restarts := c.Get("name").Str, c.Get("state.waiting"), c.Get("restartCount").Int()
	ended, last := c.Get("state.terminated"), c.Get("lastState.terminated")
	crashed := func(reason string, how gjson.Result) *problem {
		return &problem{reason: reason, cause: exitOf(c, how), after: ", " + count(restarts, "restart"), since: how.Get("finishedAt").Time()}
	}
	switch reason := waiting.Get("reason").Str; {
	case reason == "CrashLoopBackOff" && last.Exists():
		return crashed(reason, last)
	case reason == "ErrImagePull" || reason == "ImagePullBackOff":
		// The kubelet's words change with each attempt, and the image does not.
		p := &problem{reason: reason, cause: "container " + name + " cannot pull image " + cmp.Or(c.Get("image").Str, imageOf(pod, name))}
		if message := waiting.Get("message").Str; message != "" {
			p.after = ": " + j.quote(message)
		}
		return p
	case reason != "" && reason != "ContainerCreating" && reason != "PodInitializing":
		return &problem{reason: reason, cause: "container " + name + ": " + cmp.Or(waiting.Get("message").Str, reason)}
	case ended.Get("exitCode").Int() != 0, ended.Exists() && restarts > 0 && pod.Get("spec.restartPolicy").Str == "Always" && imageOf(pod, name) != "":
		if restarts > 0 {
			return crashed("CrashLoopBackOff", ended)
		}
		return crashed(cmp.Or(ended.Get("reason").Str, "Error"), ended)
	case restarts >= flappingRestarts && last.Exists() && c.Get("state.running").Exists():
		lastRun := last.Get("finishedAt").Time().Sub(firstTime(last.Get("startedAt").Time(), last.Get("finishedAt").Time()))
		if lastRun < time.Hour && !j.isOlder(c.Get("state.running.startedAt").Time(), min(lastRun+10*time.Second, maxProbation)) {
			p := crashed("Restarting", last)
			p.severity = warning
			return p
		}
	}
	return nil
}

// imageOf returns the image of one of a pod's main containers, or "".
func imageOf(pod *snapshot.Object, container string) string {
	return pod.Get(fmt.Sprintf(`spec.containers.#(name==%q).image`, container)).Str
}

// unready judges a pod whose containers run. One that has never been ready gets the time that its probes allow.
func (j *judge) unready(pod *snapshot.Object, statuses []gjson.Result) *problem {
	readiness := pod.Condition("Ready")
	p := &problem{since: firstTime(readiness.Since(), startOf(pod)), reason: "NotReady", cause: cmp.Or(readiness.Message(), "it is not ready")}
	var began time.Time
	allowed, mayBeStarting := grace, true
	for _, c := range statuses {
		if started := c.Get("state.running.startedAt").Time(); started.After(began) {
			began = started
		}
		if name := c.Get("name").Str; !c.Get("ready").Bool() && c.Get("state.running").Exists() {
			spec := pod.Get(fmt.Sprintf(`spec.containers.#(name==%q)`, name))
			startup := spec.Get("startupProbe.initialDelaySeconds").Int() + spec.Get("startupProbe.failureThreshold").Int()*spec.Get("startupProbe.periodSeconds").Int()
			allowed = max(allowed, time.Duration(startup+spec.Get("readinessProbe.initialDelaySeconds").Int())*time.Second)
			mayBeStarting = mayBeStarting && c.Get("restartCount").Int() < flappingRestarts
			p.cause = "container " + name + " fails its readiness probe"
			if event := j.event(pod, "Unhealthy"); event != nil {
				p.after = ": " + j.quote(event.Get("message").Str)
			}
		}
	}
	// A pod that has never been ready has had that condition since before its containers started.
	wasReady := !began.IsZero() && readiness.Since().After(began.Add(time.Second))
	if !wasReady && mayBeStarting && !j.isOlder(firstTime(began, p.since), allowed) {
		return nil
	}
	return p
}

// notStarted judges a pod whose containers have yet to run. The kubelet says why only in events.
func (j *judge) notStarted(pod *snapshot.Object, statuses []gjson.Result) *problem {
	since := startOf(pod)
	p := &problem{since: since, reason: "ContainerCreating", cause: "its containers have not been created"}
	for _, c := range statuses {
		if c.Get("state.running").Exists() && !c.Get("ready").Bool() {
			if !j.isOlder(c.Get("state.running.startedAt").Time(), grace) {
				return nil
			}
			return &problem{since: since, severity: warning, reason: "Initializing", cause: "init container " + c.Get("name").Str + " has not finished"}
		}
	}
	// An attempt is made at least every two minutes, so an older event is of a failure that has passed.
	if event := j.event(pod, ""); event != nil && event.Get("reason").Str != "FailedScheduling" && !j.isOlder(lastSeen(event), grace) {
		if lastSeen(event).Sub(since) >= mountGrace || j.isOlder(since, grace) {
			p.reason, p.cause = event.Get("reason").Str, event.Get("message").Str
			return p
		}
	}
	if !j.isOlder(since, grace) {
		return nil
	}
	return p
}

func (j *judge) countPods() searchv1alpha1.PodCount {
	counts := searchv1alpha1.PodCount{Cluster: j.Name, Running: j.pods.steady, Finished: j.pods.succeeded}
	for _, e := range j.pods.judged {
		switch state := j.pods.states[e]; {
		case j.problems[e] != nil:
			counts.Failing++
		case state == starting:
			counts.Starting++
		case state == finished:
			counts.Finished++
		default:
			counts.Running++
		}
	}
	return counts
}
