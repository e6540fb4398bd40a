package health

import (
	"cmp"
	"fmt"
	"slices"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

func judgeVolume(_ *judge, volume *snapshot.Object) *problem {
	if volume.Get("status.phase").Str != "Failed" {
		return nil
	}
	return &problem{
		severity: warning, since: volume.Get("status.lastPhaseTransitionTime").Time(), reason: "VolumeFailed",
		cause: cmp.Or(volume.Get("status.message").Str, "it could not be reclaimed"),
	}
}

func judgeClaim(j *judge, claim *snapshot.Object) *problem {
	switch claim.Get("status.phase").Str {
	case "Lost":
		return &problem{reason: "Lost", cause: "its volume " + claim.Get("spec.volumeName").Str + " is gone"}
	case "Pending":
		return j.unbound(claim)
	}
	for _, name := range []string{"ControllerResizeError", "NodeResizeError"} {
		if c := claim.Condition(name); c.Is("True") {
			return &problem{severity: warning, since: c.Since(), reason: name, cause: c.Message()}
		}
	}
	return nil
}

func (j *judge) unbound(claim *snapshot.Object) *problem {
	const classes = "StorageClass.storage.k8s.io"
	name := claim.Get("spec.storageClassName").Str
	class := j.Get(classes, "", name)
	p := &problem{reason: "Pending", cause: "no volume has been bound to it"}
	waitsForPod := class != nil && class.Get("volumeBindingMode").Str == "WaitForFirstConsumer" || class == nil && j.event(claim, firstConsumerEvent) != nil
	waitsForPod = waitsForPod && !hasSelectedNode(claim)
	switch failure := j.event(claim, ""); {
	// A class's name may also just pair a claim with a volume that was made by hand, which takes a moment.
	case name != "" && class == nil && j.Knows(classes, "") && (failure != nil || j.isOlder(claim.Created(), mountGrace)):
		p.cause = fmt.Sprintf("its storage class %q does not exist", name)
	case failure != nil && !j.isOlder(lastSeen(failure), createRetry):
		p.cause = failure.Get("message").Str
	case waitsForPod, !j.isOlder(claim.Created(), grace), j.hasNewConsumer(claim):
		return nil
	case class != nil:
		p.cause = "its provisioner " + class.Get("provisioner").Str + " has made no volume for it"
	}
	return p
}

func hasSelectedNode(claim *snapshot.Object) bool {
	return claim.Get(`metadata.annotations.volume\.kubernetes\.io/selected-node`).Exists()
}

// hasNewConsumer reports whether an old claim may only just have got the pod that it was waiting for. SieveOf keeps
// the pods that it looks at.
func (j *judge) hasNewConsumer(claim *snapshot.Object) bool {
	return hasSelectedNode(claim) && slices.ContainsFunc(j.Entries("Pod", claim.Namespace()), func(pod *cache.Entry) bool {
		return !j.isOlder(pod.Created(), grace) &&
			snapshot.Open(pod).Get(fmt.Sprintf(`spec.volumes.#(persistentVolumeClaim.claimName==%q)`, claim.Name())).Exists()
	})
}
