package members

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const pollInterval = 500 * time.Millisecond

// Watch sends changes of state. A change in the number of objects alone is not one.
func (s *storage) Watch(ctx context.Context, options *internalversion.ListOptions) (watch.Interface, error) {
	caller, err := s.fleet.Open(ctx, fleetv1alpha1.ScopeAll)
	if err != nil {
		return nil, err
	}
	list, err := s.list(ctx, options)
	if err != nil {
		return nil, err
	}
	fromNow := options.ResourceVersion == "" || options.ResourceVersion == "0"
	initial := fromNow && options.SendInitialEvents == nil || options.SendInitialEvents != nil && *options.SendInitialEvents
	from := options.ResourceVersion
	if fromNow || initial {
		from = list.ResourceVersion
	}
	version, err := strconv.ParseInt(from, 10, 64)
	if err != nil {
		return nil, fleet.Errorf(http.StatusBadRequest, "invalid resource version %.64q", from)
	}

	events := make(chan watch.Event)
	watcher := watch.NewProxyWatcher(events)
	send := func(kind watch.EventType, object runtime.Object) {
		select {
		case events <- watch.Event{Type: kind, Object: object}:
		case <-watcher.StopChan():
		}
	}
	go func() {
		defer close(events)
		if initial {
			sendInitial(list, options.AllowWatchBookmarks, send)
		}
		for !watcher.Stopping() {
			changes, known := s.since(version)
			if !known {
				send(watch.Error, &fleet.Errorf(http.StatusGone, "too old resource version: %d", version).ErrStatus)
				return
			}
			for _, c := range changes {
				if kind, m := c.event(func(m *searchv1alpha1.Member) bool { return selects(options, m) }); kind != "" {
					send(kind, s.counted(ctx, caller, m))
				}
				version = c.version
			}
			if !member.Pause(ctx, pollInterval, nil) {
				return
			}
			s.look()
		}
	}()
	return watcher, nil
}

func sendInitial(list *searchv1alpha1.MemberList, bookmark bool, send func(watch.EventType, runtime.Object)) {
	for i := range list.Items {
		send(watch.Added, &list.Items[i])
	}
	if bookmark {
		send(watch.Bookmark, &searchv1alpha1.Member{ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: list.ResourceVersion, Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
		}})
	}
}
