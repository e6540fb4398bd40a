package logs

import "sync"

// The most backlogs that are read at once, from one cluster and from all. A slow cluster thus leaves room for the others.
const readsPerCluster, readsInAll = 16, 128

// turns bounds the reads of backlogs.
type turns struct {
	all       chan struct{}
	mu        sync.Mutex
	byCluster map[string]chan struct{}
}

func newTurns(maxStreams int) *turns {
	return &turns{all: make(chan struct{}, min(readsInAll, maxStreams)), byCluster: map[string]chan struct{}{}}
}

// take needs no context, since the reads that it waits for end with theirs.
func (t *turns) take(cluster string) (release func()) {
	t.mu.Lock()
	if t.byCluster[cluster] == nil {
		t.byCluster[cluster] = make(chan struct{}, readsPerCluster)
	}
	own := t.byCluster[cluster]
	t.mu.Unlock()
	own <- struct{}{}
	t.all <- struct{}{}
	return func() {
		<-t.all
		<-own
	}
}
