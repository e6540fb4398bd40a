package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"fleetlens.io/fleetlens/internal/notify"
)

// podKey has the UID, so that a pod which replaces another of its name starts afresh.
type podKey struct {
	place
	name string
	uid  types.UID
}

// podSet has the pods that the feeds have brought, and starts a reader for each of their containers.
type podSet struct {
	*collection
	mu    sync.Mutex
	known map[podKey]*pod
	// startLate starts the reader of a container that was not there at the start. It is nil until begin.
	startLate func(*container)
}

// pod is what is known of one pod. The set's mutex guards it.
type pod struct {
	version string
	runs    map[string]run
	// readers has the containers that have had a reader, and reading counts the readers that have not ended.
	readers map[string]bool
	reading int
	// feed lists the pod. Without one, the pod may be gone, or its labels may have changed, or its cluster may be away.
	feed *feed
	// changed is notified when runs or feed changes.
	changed notify.Signal
}

// put records a state of a pod. from is nil if the pod has left its feed with that state.
func (s *podSet) put(key podKey, object *corev1.Pod, from *feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.known[key]
	if p == nil && from == nil {
		return
	} else if p == nil {
		p = &pod{readers: map[string]bool{}}
		s.known[key] = p
	}
	p.update(object)
	if s.startLate != nil {
		for _, c := range s.newContainers(key, p) {
			s.startLate(c)
		}
	}
	s.setFeed(key, p, from)
}

// refresh records a state that the pod's cluster has just given.
func (s *podSet) refresh(p *pod, object *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.update(object)
}

// update passes over a state that is older than the one it has, since a feed may be behind the cluster.
func (p *pod) update(object *corev1.Pod) {
	if order, err := resourceversion.CompareResourceVersion(object.ResourceVersion, p.version); err == nil && order < 0 {
		return
	}
	p.version = object.ResourceVersion
	if runs := runsOf(object); !maps.Equal(runs, p.runs) {
		p.runs = runs
		p.changed.Notify()
	}
}

// unlist takes a feed's pods from it, except for some.
func (s *podSet) unlist(from *feed, except map[podKey]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, p := range s.known {
		if p.feed == from && !except[key] {
			s.setFeed(key, p, nil)
		}
	}
}

// setFeed forgets a pod that has neither a feed nor a reader left.
func (s *podSet) setFeed(key podKey, p *pod, to *feed) {
	if p.feed != to {
		p.feed = to
		p.changed.Notify()
	}
	if to == nil && p.reading == 0 {
		delete(s.known, key)
	}
}

// newContainers returns those of a pod's wanted containers that have no reader yet.
func (s *podSet) newContainers(key podKey, p *pod) (added []*container) {
	for name := range p.runs {
		if !p.readers[name] && (len(s.Containers) == 0 || slices.Contains(s.Containers, name)) {
			p.readers[name] = true
			p.reading++
			added = append(added, newContainer(s.collection, key, p, name))
		}
	}
	return added
}

// begin starts to read the containers that there are now, and returns them in order of name.
func (s *podSet) begin(ctx context.Context) (containers []*container, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, p := range s.known {
		containers = append(containers, s.newContainers(key, p)...)
	}
	if err := s.checkContainers(); err != nil {
		return nil, err
	}
	if s.MaxContainers > 0 && len(containers) > s.MaxContainers {
		return nil, fmt.Errorf("%w: %d, and the limit is %d", ErrTooMany, len(containers), s.MaxContainers)
	}
	if len(s.known) == 0 && s.Follow {
		s.notes.add(Note{Text: "no pod matches yet"})
	} else if len(s.known) == 0 {
		s.notes.add(Note{Text: "no pod matches"})
	}
	slices.SortFunc(containers, func(a, b *container) int { return compareSources(a.source, b.source) })
	start := func(c *container, read func(context.Context)) {
		s.running.Go(func() {
			read(ctx)
			s.mu.Lock()
			defer s.mu.Unlock()
			c.pod.reading--
			s.setFeed(c.key, c.pod, c.pod.feed)
		})
	}
	for _, c := range containers {
		c.queue = s.backlog.newQueue(c.source)
		start(c, c.readFromStart)
	}
	s.startLate = func(c *container) { start(c, c.readLate) }
	return containers, nil
}

// checkContainers refuses a request that no container of the pods can meet, since that is most likely a mistake.
func (s *podSet) checkContainers() error {
	names, hasPrevious := map[string]bool{}, false
	for _, p := range s.known {
		for name, r := range p.runs {
			names[name], hasPrevious = true, hasPrevious || p.readers[name] && r.hasPrevious
		}
	}
	if len(names) == 0 {
		return nil
	}
	for _, name := range s.Containers {
		if !names[name] {
			return fmt.Errorf("no pod has a container %.70q: they have %s", name, some(slices.Sorted(maps.Keys(names))))
		}
	}
	if s.Previous && !hasPrevious {
		return errors.New("none of the containers has restarted, so none has a previous log")
	}
	return nil
}

// state returns a container's latest run, whether a feed lists its pod, and a channel that closes when either changes.
func (s *podSet) state(p *pod, container string) (_ run, isListed bool, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return p.runs[container], p.feed != nil, p.changed.Changed()
}

func compareSources(a, b Source) int {
	return cmp.Or(strings.Compare(a.Cluster, b.Cluster), strings.Compare(a.Namespace, b.Namespace),
		strings.Compare(a.Pod, b.Pod), strings.Compare(a.Container, b.Container))
}
