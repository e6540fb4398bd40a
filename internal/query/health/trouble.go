package health

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// TroubleAfter returns one word for what is wrong with an object after a change, given the word from before it, or ""
// if nothing is. It is for a timeline. Unlike Judge it has neither a clock nor other objects, so it tells only of what
// an object says outright, and of a workload losing pods that it had.
func TroubleAfter(kind string, before, after rawjson.Object, was string) string {
	return strings.Clone(troubleAfter(kind, before, after, was)) // the word is kept for longer than the object
}

func troubleAfter(kind string, before, after rawjson.Object, was string) string {
	status := after.Get("status")
	condition := func(name string) gjson.Result { return status.Get(`conditions.#(type=="` + name + `")`) }
	switch kind {
	case "Pod":
		return podTrouble(after, was)
	case "Node":
		return nodeTrouble(before, status, was)
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps":
		if refusal := condition("ReplicaFailure"); refusal.Get("status").Str == "True" {
			return cmp.Or(refusal.Get("reason").Str, "FailedCreate")
		} else if progress := condition("Progressing"); progress.Get("status").Str == "False" {
			return cmp.Or(progress.Get("reason").Str, "NotProgressing")
		}
		return workloadTrouble(replicasOf(kind, before), replicasOf(kind, after), was)
	case "Job.batch":
		if failed := condition("Failed"); failed.Get("status").Str == "True" {
			return cmp.Or(failed.Get("reason").Str, "Failed")
		}
	case "PersistentVolumeClaim", "PersistentVolume":
		if phase := status.Get("phase").Str; phase == "Lost" || phase == "Failed" {
			return phase
		}
	default:
		// Many controllers pass through Unknown on their way to False. One that starts at False is only being set up.
		earlier := before.Get(`status.conditions.#(type=="Ready").status`).Str
		mayHaveWorked := earlier == "True" || earlier == "Unknown"
		if readiness := condition("Ready").Get("status").Str; isCustom(kind) && readiness != "" && readiness != "True" && (was != "" || mayHaveWorked && readiness == "False") {
			return nodeNotReady
		}
	}
	return ""
}

// podTrouble keeps the first word until the pod is ready, since a kubelet's flips between two for one fault.
func podTrouble(pod rawjson.Object, was string) string {
	status := rawjson.Split(nil, pod.Get("status").Raw)
	switch phase := status.Get("phase").Str; {
	case pod.Get("metadata.deletionTimestamp").Exists():
		return was
	case phase == "Succeeded" || status.Get(`conditions.#(type=="Ready").status`).Str == "True":
		return ""
	case was != "" && was != "Unschedulable":
		return was
	case phase == "Failed":
		return cmp.Or(status.Get("reason").Str, "Failed")
	}
	for _, list := range []string{"initContainerStatuses", "containerStatuses"} {
		for _, c := range status.Get(list).ForEach {
			if reason := c.Get("state.waiting.reason").Str; reason != "" && reason != "ContainerCreating" && reason != "PodInitializing" {
				return reason
			} else if c.Get("state.terminated.reason").Str == "OOMKilled" {
				return "OOMKilled"
			}
		}
	}
	if status.Get(`conditions.#(type=="PodScheduled").reason`).Str == "Unschedulable" {
		return "Unschedulable"
	}
	return ""
}

func nodeTrouble(before rawjson.Object, status gjson.Result, was string) string {
	const readiness = `conditions.#(type=="Ready").status`
	if status.Get(readiness).Str != "True" {
		if was == "" && before.Get("status."+readiness).Str != "True" { // it is joining
			return ""
		}
		return nodeNotReady
	}
	for _, name := range status.Get(`conditions.#(status=="True")#.type`).ForEach {
		if isNodeFault(name.Str) {
			return name.Str
		}
	}
	return ""
}

// replicas are a workload's counts of pods.
type replicas struct {
	desired, ready int64
	isRolling      bool
}

func replicasOf(kind string, workload rawjson.Object) replicas {
	desired, present, ready, updated := "spec.replicas", "status.replicas", "status.readyReplicas", "status.updatedReplicas"
	if kind == "DaemonSet.apps" {
		desired, present, ready, updated = "status.desiredNumberScheduled", "status.currentNumberScheduled", "status.numberReady", "status.updatedNumberScheduled"
	}
	r := replicas{desired: workload.Get(desired).Int(), ready: workload.Get(ready).Int()}
	// A controller leaves out a count of zero, as that of updated pods is when a rollout begins.
	isCounted := workload.Get(updated).Exists() || workload.Get("status.observedGeneration").Exists()
	r.isRolling = workload.Get(present).Int() > r.desired || isCounted && workload.Get(updated).Int() < workload.Get(present).Int() ||
		workload.Get("status.currentRevision").Str != workload.Get("status.updateRevision").Str
	return r
}

func workloadTrouble(before, after replicas, was string) string {
	switch hasLost := after.ready < before.ready; {
	case after.ready >= after.desired:
		return ""
	case after.ready == 0 && (hasLost || was != ""):
		return "Down"
	case was != "" || hasLost && !after.isRolling && !before.isRolling:
		return "Degraded"
	}
	return ""
}
