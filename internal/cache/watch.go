package cache

import "context"

// maxBatch bounds how much of the history a watcher that has stopped reading can keep in memory.
const maxBatch = 128

// Watcher follows the changes to one namespace of a collection, or to all. It has no queue, only a place in the
// history, so one that falls behind costs nothing until it is told ErrExpired.
type Watcher struct {
	collection *Collection
	part       Part
	ready      chan struct{}
	// next is the first change that it has not looked at, or 0 if none concerns it. So a watcher of a quiet
	// namespace is never woken, and never falls behind.
	next  int64
	batch []Event
}

// Watch returns a watcher of the changes after a version. The caller must stop it.
func (c *Collection) Watch(part Part, after int64) (*Watcher, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	seq, err := c.reach(after, part)
	if err != nil {
		return nil, err
	}
	w := c.addWatcher(part)
	w.next = seq + 1
	w.signal()
	return w, nil
}

func (c *Collection) addWatcher(part Part) *Watcher {
	w, namespace := &Watcher{collection: c, part: part, ready: make(chan struct{}, 1)}, part.Namespace
	if c.watchers[namespace] == nil {
		c.watchers[namespace] = map[*Watcher]struct{}{}
	}
	c.watchers[namespace][w] = struct{}{}
	return w
}

func (c *Collection) wake(namespace string, seq int64) {
	for w := range c.watchers[namespace] {
		if w.next == 0 {
			w.next = seq
		}
		w.signal()
	}
}

func (w *Watcher) signal() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

// Ready receives when Next may have events.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Next returns the next events, which stay valid until the next call, and the version that they bring the
// watcher to. It does not block.
func (w *Watcher) Next() ([]Event, int64, error) {
	c := w.collection
	c.mu.RLock()
	defer c.mu.RUnlock()
	clear(w.batch)
	w.batch = w.batch[:0]
	if w.next == 0 {
		return nil, c.cache.Version(), nil
	}
	if !c.history.reaches(w.next-1, w.part) {
		return nil, 0, ErrExpired
	}
	for event := range c.history.after(w.next-1, w.part.Namespace) {
		if len(w.batch) == maxBatch {
			w.next = event.seq
			w.signal()
			return w.batch, c.cache.base.Load() + event.seq - 1, nil
		}
		w.batch = append(w.batch, event)
	}
	w.next = 0
	return w.batch, c.cache.Version(), nil
}

// Version returns the fleet resourceVersion of an event.
func (w *Watcher) Version(e Event) int64 { return w.collection.cache.base.Load() + e.seq }

// Stop ends the watch.
func (w *Watcher) Stop() {
	c := w.collection
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.watchers[w.part.Namespace], w)
	if len(c.watchers[w.part.Namespace]) == 0 {
		delete(c.watchers, w.part.Namespace)
	}
}

// Await asks done now and after each change to a namespace, until it says yes or ctx ends.
func (c *Collection) Await(ctx context.Context, namespace string, done func() bool) bool {
	if done() {
		return true
	}
	c.mu.Lock()
	w := c.addWatcher(Part{Namespace: namespace})
	c.mu.Unlock()
	defer w.Stop()
	for !done() {
		select {
		case <-w.ready:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
