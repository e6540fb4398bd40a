package rollout

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/query/change"
	judgement "fleetlens.io/fleetlens/internal/query/health"
)

// replayPatience is how long a cluster gets to tell what has already happened.
const replayPatience = 5 * time.Second

func (s *step) lastSeen() *unstructured.Unstructured { return cmp.Or(s.judged, s.after, s.seen) }

// hasCompleted reports whether a step's Job was complete when it was last seen.
func (s *step) hasCompleted() bool {
	return s.lastSeen() != nil && judgement.RolloutOf(jobKind, change.JSON(s.lastSeen().Object)).Pending == ""
}

// vanishedJob judges a Job that is no longer there by the state in which it was deleted.
func (s *step) vanishedJob(ctx context.Context) judgement.Rollout {
	if !s.hasCompleted() {
		s.replayDeletion(ctx)
	}
	rollout := judgement.RolloutOf(jobKind, change.JSON(contentOf(s.lastSeen())))
	if rollout.Pending != "" && !rollout.IsStuck {
		return judgement.Rollout{Pending: "it was deleted before it was seen to complete", IsStuck: true}
	}
	return rollout
}

// replayDeletion gets an object's last states from a watch that starts where it was last seen. That takes the right to
// watch, and a cluster that still remembers.
func (s *step) replayDeletion(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, replayPatience)
	defer cancel()
	events, err := s.resource.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + s.Name, ResourceVersion: s.lastSeen().GetResourceVersion()})
	if err != nil {
		return
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		object, isObject := event.Object.(*unstructured.Unstructured)
		if !isObject || event.Type == watch.Error {
			return
		}
		if s.judged = object; event.Type == watch.Deleted {
			return
		}
	}
}
