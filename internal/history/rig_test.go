package history

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

var configMaps = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}

// rig is a recorder with one stream of one member, and a clock that moves only when it is told to.
type rig struct {
	*Recorder
	t        *testing.T
	options  Options
	clock    atomic.Int64
	identity Identity
	resource schema.GroupVersionResource
	kind     string
	stop     func()

	collection *cache.Collection
	source     *cache.Source
	track      *Track
	version    int
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, identity: Identity{Name: "m1", Target: "here"}, resource: configMaps, kind: "ConfigMap", stop: func() {}}
	r.clock.Store(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
	r.options = Options{Dir: t.TempDir(), Retention: 1000 * time.Hour, Size: 1 << 30, Now: r.time, Problem: func(error) {}}
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *rig) time() time.Time { return time.UnixMicro(r.clock.Load()) }

func (r *rig) pass(d time.Duration) time.Time {
	r.clock.Add(d.Microseconds())
	return r.time()
}

// start runs a new recorder, as after a restart, whose stream has yet to list.
func (r *rig) start() {
	r.stop()
	r.pass(time.Second)
	recorder := New(r.options)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() { defer close(stopped); recorder.Run(ctx) }()
	r.Recorder, r.stop = recorder, func() { cancel(); <-stopped }
	collection := cache.New(time.Now()).Collection(r.resource)
	r.collection, r.source = collection, &cache.Source{
		Cluster: "m1", Member: 1, Kind: r.resource.GroupVersion().WithKind(r.kind), Layout: table.NewLayout(r.resource.GroupResource(), nil, nil),
	}
	r.Identify(1, r.identity)
	r.track = r.Track(Origin{Member: 1, Resource: r.resource, Entries: func() iter.Seq[*cache.Entry] { return collection.Snapshot().Scan(cache.Range{}) }})
}

// object returns the next version of an object, with some fields.
func (r *rig) object(namespace, name, uid, fields string) string {
	r.version++
	return fmt.Sprintf(`{"metadata":{"namespace":%q,"name":%q,"uid":%q,"resourceVersion":"%d","labels":{"name":%[2]q}},%[5]s}`, namespace, name, uid, r.version, fields)
}

func (r *rig) entry(object string) *cache.Entry {
	e, err := r.collection.NewEntry(r.source, []byte(object), nil)
	r.must(err)
	return e
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) list(objects ...string) {
	var entries []*cache.Entry
	for _, object := range objects {
		entries = append(entries, r.entry(object))
	}
	r.pass(time.Second)
	r.collection.Replace("m1", func(string) bool { return true }, entries)
	r.track.Listed(Shape{Kind: r.kind})
}

func (r *rig) watch(object string, deleted bool) {
	e := r.entry(object)
	before := r.collection.Get(e.Key())
	if r.pass(time.Second); deleted {
		r.collection.Delete(e)
	} else {
		r.collection.Put(e)
	}
	r.track.Change(before, e, deleted)
}

func (r *rig) until(what string, done func() bool) {
	r.t.Helper()
	if wait.PollUntilContextTimeout(r.t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { r.hurry(); return done(), nil }) != nil {
		r.t.Fatalf("waiting until %s: %+v", what, r.Stats())
	}
}

// settle returns the stream once all that has happened is in the record.
func (r *rig) settle() *Stream {
	r.t.Helper()
	now := r.pass(time.Second).UnixMicro()
	r.until("all is written", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.track.isCurrent && !r.track.inStep || len(r.queue.operations) > 0 {
			now = r.pass(time.Second).UnixMicro() + 1
		}
		r.pass(time.Microsecond)
		return r.failure == nil && r.written >= now
	})
	coverage, err := r.Coverage(r.t.Context(), []uint64{1}, r.resource)
	if r.must(err); len(coverage.Streams) != 1 {
		r.t.Fatalf("the record has %d streams", len(coverage.Streams))
	}
	return coverage.Streams[0]
}

// changes returns all of them, newest first.
func (r *rig) changes() []searchv1alpha1.Change {
	r.t.Helper()
	found, err := r.Changes(r.t.Context(), Search{Parts: []Part{{Streams: []*Stream{r.settle()}}}, Until: r.time(), All: true, Limit: 1 << 30})
	r.must(err)
	return found.Changes
}

// at returns the JSON of the objects of a time, by namespace and name.
func (r *rig) at(stream *Stream, when time.Time, namespace string) (map[string]string, error) {
	pasts, err := r.At(r.t.Context(), when, Part{Streams: []*Stream{stream}, Namespace: namespace}, cache.New(time.Time{}).Collection(r.resource), func(int64) error { return nil })
	if err != nil {
		return nil, err
	}
	objects := map[string]string{}
	for _, e := range pasts[stream].Entries {
		objects[e.Namespace()+"/"+e.Name()] = string(e.AppendJSON(nil, 0))
	}
	return objects, nil
}
