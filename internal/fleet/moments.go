package fleet

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/history"
)

const (
	// momentIdle is how long objects of the past stay in memory without being asked for.
	momentIdle = 2 * time.Minute
	// momentOverhead is about what a collection takes by itself.
	momentOverhead = 256 << 10
)

// moments holds the objects of the past that have lately been read, for further pages, watches and callers. It knows
// nothing of rights: each listing picks its own members from them.
type moments struct {
	recorder *history.Recorder
	limit    int64

	mu    sync.Mutex
	byKey map[momentKey]*moment
	bytes int64
}

type momentKey struct {
	at              int64
	resource        schema.GroupVersionResource
	namespace, name string
}

type moment struct {
	collection *cache.Collection
	// turn is held by whoever adds to it, and guards loaded, which is by the members' names.
	turn   chan struct{}
	loaded map[string]loadedStream

	// These are guarded by the lock of moments.
	bytes   int64
	readers int
	used    time.Time
}

type loadedStream struct {
	stream int64
	source *cache.Source
}

// load returns a snapshot that has the objects of some streams, and gives each member's state its source.
func (all *moments) load(ctx context.Context, key momentKey, streams map[*history.Stream]*MemberState) (*cache.Collection, cache.Snapshot, error) {
	m := all.open(key)
	defer all.release(key, m)
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return nil, cache.Snapshot{}, ctx.Err()
	}
	part := history.Part{Namespace: key.namespace, Name: key.name}
	for s := range streams {
		if was := m.loaded[s.Cluster]; was.stream != s.ID || was.source.Member != s.Member {
			part.Streams = append(part.Streams, s)
		}
	}
	if len(part.Streams) > 0 {
		pasts, err := all.recorder.At(ctx, time.UnixMicro(key.at), part, m.collection, func(bytes int64) error { return all.admit(key, m, bytes) })
		if err != nil {
			all.drop(key, m)
			return nil, cache.Snapshot{}, err
		}
		for s, past := range pasts {
			m.collection.Replace(s.Cluster, func(string) bool { return true }, past.Entries)
			m.loaded[s.Cluster] = loadedStream{s.ID, past.Source}
		}
	}
	for s, state := range streams {
		state.Source = m.loaded[s.Cluster].source
	}
	return m.collection, m.collection.Snapshot(), nil
}

func (all *moments) open(key momentKey) *moment {
	all.mu.Lock()
	defer all.mu.Unlock()
	m := all.byKey[key]
	if m == nil {
		all.makeRoom(momentOverhead)
		m = &moment{
			collection: cache.New(time.Time{}).Collection(key.resource), turn: make(chan struct{}, 1), loaded: map[string]loadedStream{}, bytes: momentOverhead,
		}
		all.byKey[key], all.bytes = m, all.bytes+m.bytes
	}
	m.readers++
	return m
}

func (all *moments) release(key momentKey, m *moment) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if m.readers, m.used = m.readers-1, time.Now(); m.readers == 0 && all.byKey[key] != m {
		all.bytes, m.bytes = all.bytes-m.bytes, 0
	}
}

// admit books memory for a moment that is being read.
func (all *moments) admit(key momentKey, m *moment, bytes int64) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if m.readers == 0 { // its request has ended
		return context.Canceled
	} else if !all.makeRoom(bytes) {
		return Errorf(http.StatusTooManyRequests, "the %s of that time take more memory than --on-demand-memory allows: ask for one namespace or cluster",
			key.resource.Resource)
	}
	m.bytes, all.bytes = m.bytes+bytes, all.bytes+bytes
	return nil
}

// makeRoom drops the moments that have been idle longest until some more bytes fit, and reports whether they do.
func (all *moments) makeRoom(bytes int64) bool {
	for all.bytes+bytes > all.limit {
		var oldest *moment
		var oldestKey momentKey
		for key, m := range all.byKey {
			if m.readers == 0 && (oldest == nil || m.used.Before(oldest.used)) {
				oldest, oldestKey = m, key
			}
		}
		if oldest == nil {
			return false
		}
		delete(all.byKey, oldestKey)
		all.bytes -= oldest.bytes
	}
	return true
}

// drop forgets a moment, whose memory is given back when its last reader is done.
func (all *moments) drop(key momentKey, m *moment) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey[key] == m {
		delete(all.byKey, key)
	}
}

func (all *moments) expire() {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.byKey, func(_ momentKey, m *moment) bool {
		isIdle := m.readers == 0 && time.Since(m.used) > momentIdle
		if isIdle {
			all.bytes -= m.bytes
		}
		return isIdle
	})
}
