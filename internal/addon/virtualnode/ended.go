package virtualnode

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/addon"
	"fleetlens.io/fleetlens/internal/member"
)

// replayTimeout is short, since the events that are asked for have happened.
const replayTimeout = 5 * time.Second

// readCopy is readPod for a pod that has been sent. If its copy has ended and gone since the last call, it returns the
// copy as it ended: a kubelet removes a deleted pod an instant after it has reported the exit codes.
func (n *node) readCopy(ctx context.Context, m *member.Member, pod *corev1.Pod) (*corev1.Pod, error) {
	key := keyOf(pod)
	remote, version, err := readPodAndVersion(ctx, m, key)
	if err != nil {
		return nil, err
	}
	if n.isCopyOf(remote, pod) {
		n.lastSeen.Store(key, version)
		return remote, nil
	}
	since, seen := n.lastSeen.Load(key)
	if !seen {
		return remote, nil
	}
	last, err := replayDeletion(ctx, m, key, since.(string))
	if err != nil {
		klog.FromContext(ctx).V(1).Info("The end of a copy is not known", "pod", key, "cause", err)
	} else if n.isCopyOf(last, pod) && addon.Finished(last) {
		return last, nil
	}
	return remote, nil
}

// replayDeletion returns the first pod of that name that was deleted after a version, or nil if the member has
// forgotten that version.
func replayDeletion(ctx context.Context, m *member.Member, key types.NamespacedName, since string) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	query := byName(key.Name)
	query.Set("watch", "true")
	query.Set("resourceVersion", since)
	response, err := m.Read(member.NewRequest(ctx, http.MethodGet, corePath(key.Namespace, "pods"), query, nil))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	for events := json.NewDecoder(http.MaxBytesReader(nil, response.Body, member.MaxReplyBytes)); ; {
		var event struct {
			Type   watch.EventType
			Object json.RawMessage
		}
		if err := events.Decode(&event); err != nil || event.Type == watch.Error {
			return nil, err
		}
		if event.Type == watch.Deleted {
			last := &corev1.Pod{}
			return last, json.Unmarshal(event.Object, last)
		}
	}
}
