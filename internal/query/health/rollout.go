package health

import (
	"fmt"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// Rollout is how far an object's controller has come with its latest spec. One that is on its way is no problem, and
// not yet proof of anything.
type Rollout struct {
	// Pending says what is still to happen. It is empty once the object has rolled out.
	Pending string
	// IsStuck is set if waiting cannot help.
	IsStuck bool
}

// RolloutOf judges an object by itself alone. The kind is spelled as in package snapshot.
func RolloutOf(kind, json string) Rollout {
	o := &snapshot.Object{JSON: json}
	seen, generation := o.Get("status.observedGeneration").Int(), o.Get("metadata.generation").Int()
	unseen := Rollout{Pending: "its controller has not seen the change"}
	switch kind {
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "ReplicationController":
		if seen < generation {
			return unseen
		}
		return workloadRollout(kind, o)
	case "Job.batch":
		if failed := o.Condition("Failed"); failed.Is("True") {
			return Rollout{Pending: "it has failed: " + failed.Message(), IsStuck: true}
		} else if !o.Condition("Complete").Is("True") && !o.Get("spec.suspend").Bool() {
			return Rollout{Pending: "it is not complete"}
		}
	case "Pod":
		if phase := o.Get("status.phase").Str; phase == "Failed" {
			return Rollout{Pending: "it has failed", IsStuck: true}
		} else if phase != "Succeeded" && !o.Condition("Ready").Is("True") {
			return Rollout{Pending: "it is not ready"}
		}
	case "CustomResourceDefinition.apiextensions.k8s.io":
		if !o.Condition("Established").Is("True") {
			return Rollout{Pending: "it is not established"}
		}
	}
	if !isCustom(kind) || o.Get("spec.suspend").Bool() || o.Get("spec.paused").Bool() {
		return Rollout{}
	}
	ready := o.Condition("Ready")
	if readySeen := ready.Get("observedGeneration").Int(); seen > 0 && seen < generation || readySeen > 0 && readySeen < generation {
		return unseen
	} else if ready.Exists() && !ready.Is("True") && (!atRest.MatchString(ready.Reason()) || isFailure.MatchString(ready.Reason())) {
		return Rollout{Pending: "it is not ready: " + ready.Message()}
	}
	return Rollout{}
}

func workloadRollout(kind string, o *snapshot.Object) Rollout {
	status := o.Get("status")
	number := func(name string) int64 { return status.Get(name).Int() }
	desired := o.Get("spec.replicas").Int()
	toUpdate, updated, present, available := desired, number("updatedReplicas"), number("replicas"), number("availableReplicas")
	switch kind {
	case "DaemonSet.apps":
		desired = number("desiredNumberScheduled")
		toUpdate, updated, present, available = desired, number("updatedNumberScheduled"), number("currentNumberScheduled"), number("numberAvailable")
	case "StatefulSet.apps":
		toUpdate -= o.Get("spec.updateStrategy.rollingUpdate.partition").Int()
	case "ReplicaSet.apps", "ReplicationController": // these never replace a pod for a new template
		toUpdate = 0
	}
	switch {
	case updated < toUpdate && isOnDelete(o.Get("spec.updateStrategy")):
		return Rollout{Pending: fmt.Sprintf("%d of %d pods are updated, and its strategy OnDelete waits for you to delete the others", updated, toUpdate)}
	case updated < toUpdate && o.Get("spec.paused").Bool():
		return Rollout{Pending: "it is paused, so it does not roll out", IsStuck: true}
	case updated < toUpdate:
		return Rollout{Pending: fmt.Sprintf("%d of %d pods are updated", updated, toUpdate)}
	case present > desired:
		return Rollout{Pending: fmt.Sprintf("old pods are still to go: it has %d, and wants %d", present, desired)}
	case available < desired:
		return Rollout{Pending: fmt.Sprintf("%d of %d pods are available", available, desired)}
	}
	return Rollout{}
}

func isOnDelete(strategy gjson.Result) bool { return strategy.Get("type").Str == "OnDelete" }
