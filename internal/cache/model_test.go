package cache

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/object/resourceversion"
	"fleetlens.io/fleetlens/internal/object/table"
)

var podsGVR = schema.GroupVersionResource{Version: "v1", Resource: "pods"}

// modelPod is all that the model knows of an object.
type modelPod struct {
	app, node, owner string
	version          int
}

type modelState map[Key]modelPod

func podSource(cluster string, id uint64) *Source {
	return &Source{
		Cluster: cluster, Member: id, Kind: podsGVR.GroupVersion().WithKind("Pod"),
		Layout: table.NewLayout(podsGVR.GroupResource(), nil, nil), Fields: SelectableFields(podsGVR.GroupResource(), nil),
	}
}

func (p modelPod) json(key Key) []byte {
	return fmt.Appendf(nil, `{"metadata":{"name":%q,"namespace":%q,"resourceVersion":"%d","labels":{"app":%q},"ownerReferences":[{"uid":%q}]},`+
		`"spec":{"nodeName":%q}}`, key.Name, key.Namespace, p.version, p.app, p.owner, p.node)
}

// readBack goes by the JSON that an entry serves, not by what it keeps beside that.
func readBack(t *testing.T, e *Entry, version int64) modelPod {
	t.Helper()
	served := gjson.ParseBytes(e.AppendJSON(nil, version))
	if got := served.Get(`metadata.annotations.fleetlens\.io/cluster`).Str; got != e.Cluster() || served.Get("metadata.resourceVersion").Int() != version {
		t.Fatalf("%v at %d is served as %s", e.Key(), version, served.Raw)
	}
	memberVersion, _ := strconv.Atoi(e.MemberVersion())
	return modelPod{served.Get("metadata.labels.app").Str, served.Get("spec.nodeName").Str, served.Get("metadata.ownerReferences.0.uid").Str, memberVersion}
}

type world struct {
	*testing.T
	rng        *rand.Rand
	cache      *Cache
	collection *Collection
	sources    map[string]*Source
	state      modelState
	clock      int
}

func newWorld(t *testing.T, seed uint64) *world {
	c := New(time.Now())
	w := &world{T: t, rng: rand.New(rand.NewPCG(seed, 1)), cache: c, collection: c.Collection(podsGVR), sources: map[string]*Source{}, state: modelState{}}
	for i, cluster := range []string{"m1", "m2", "m3"} {
		w.sources[cluster] = podSource(cluster, uint64(i+1))
	}
	return w
}

func (w *world) pick(choices string) string {
	words := strings.Fields(choices)
	return words[w.rng.IntN(len(words))]
}

func (w *world) key() Key { return Key{w.pick("a ab b"), w.pick("web web-0 db x"), w.pick("m1 m2 m3")} }

func (w *world) pod() modelPod {
	w.clock++
	return modelPod{w.pick("web db cache"), w.pick("n1 n2"), w.pick("u1 u2 u3"), w.clock}
}

func (w *world) entry(key Key, pod modelPod) *Entry {
	e, err := w.collection.NewEntry(w.sources[key.Cluster], pod.json(key), nil)
	if err != nil {
		w.Fatal(err)
	}
	return e
}

func anyNamespace(string) bool { return true }

func (w *world) step() {
	switch key, dice := w.key(), w.rng.IntN(20); {
	case dice < 12:
		w.state[key] = w.pod()
		w.collection.Put(w.entry(key, w.state[key]))
	case dice < 17:
		w.collection.Delete(w.entry(key, w.pod()))
		delete(w.state, key)
	case dice < 18: // the member leaves
		maps.DeleteFunc(w.state, func(k Key, _ modelPod) bool { return k.Cluster == key.Cluster })
		w.collection.Replace(key.Cluster, anyNamespace, nil)
	default: // it joins, or is listed again after changes that nobody watched
		for range 4 {
			unseen := w.key()
			if unseen.Cluster = key.Cluster; w.rng.IntN(3) == 0 {
				delete(w.state, unseen)
			} else {
				w.state[unseen] = w.pod()
			}
		}
		var entries []*Entry
		for k, pod := range w.state {
			if k.Cluster == key.Cluster {
				entries = append(entries, w.entry(k, pod))
			}
		}
		w.collection.Replace(key.Cluster, anyNamespace, entries)
	}
}

// randomRange returns a range, and the same question put to the model.
func (w *world) randomRange() (Range, func(Key, modelPod) bool) {
	maybe := func(choices string) string { return strings.Trim(w.pick("- - "+choices), "-") }
	r := Range{Namespace: maybe("a ab"), Cluster: maybe("m2"), Owner: maybe("u1")}
	labelSelector, _ := labels.Parse(maybe("app=web app!=web app,!tier app=web,app=db"))
	fieldSelector := fields.ParseSelectorOrDie(maybe("spec.nodeName=n1 spec.nodeName!=n1 metadata.name=web metadata.namespace=b,metadata.name=web"))
	r.Filter.Labels, _ = labelSelector.Requirements()
	r.Filter.Fields = fieldSelector.Requirements()
	return r, func(k Key, p modelPod) bool {
		return (r.Namespace == "" || k.Namespace == r.Namespace) && (r.Cluster == "" || k.Cluster == r.Cluster) &&
			(r.Owner == "" || p.owner == r.Owner) && labelSelector.Matches(labels.Set{"app": p.app}) &&
			fieldSelector.Matches(fields.Set{FieldNode: p.node, FieldName: k.Name, FieldNamespace: k.Namespace})
	}
}

// checkPages reads a snapshot two entries at a time.
func (w *world) checkPages(snapshot Snapshot, state modelState) {
	r, matches := w.randomRange()
	want := slices.DeleteFunc(slices.SortedFunc(maps.Keys(state), Key.Compare), func(k Key) bool { return !matches(k, state[k]) })
	var got []Key
	for more := true; more; {
		more = false
		for e := range snapshot.Scan(r) {
			if pod := readBack(w.T, e, w.collection.Version(e)); pod != state[e.Key()] || w.collection.Version(e) > snapshot.Version {
				w.Fatalf("%v is %v at version %d of %d, want %v", e.Key(), pod, w.collection.Version(e), snapshot.Version, state[e.Key()])
			}
			if got, r.After = append(got, e.Key()), e.Key(); len(got)%2 == 0 {
				more = true
				break
			}
		}
	}
	if !slices.Equal(got, want) {
		w.Fatalf("range %+v gives %v, want %v", r, got, want)
	}
}

// checkWatch replays the changes after a version, and resumes after every one.
func (w *world) checkWatch(version int64, from modelState) {
	namespace, state := strings.Trim(w.pick("- a"), "-"), maps.Clone(from)
	for {
		watcher, err := w.collection.Watch(Part{Namespace: namespace}, version)
		if err != nil {
			w.Fatal(err)
		}
		events, _, err := watcher.Next()
		watcher.Stop()
		if err != nil {
			w.Fatal(err)
		}
		if len(events) == 0 {
			break
		}
		event, key := events[0], events[0].After.Key()
		before, existed := state[key]
		if watcher.Version(event) <= version || existed != (event.Before != nil) || existed && readBack(w.T, event.Before, resourceversion.Min) != before {
			w.Fatalf("after %d, the event %d for %v does not follow from %v", version, watcher.Version(event), key, before)
		}
		if version, state[key] = watcher.Version(event), readBack(w.T, event.After, watcher.Version(event)); event.Deleted {
			delete(state, key)
		} else if existed && state[key] == before {
			w.Fatalf("an event for %v changes nothing", key)
		}
	}
	want, elsewhere := maps.Clone(w.state), func(k Key, _ modelPod) bool { return namespace != "" && k.Namespace != namespace }
	maps.DeleteFunc(want, elsewhere)
	if maps.DeleteFunc(state, elsewhere); !maps.Equal(state, want) {
		w.Fatalf("a watch of %q leads to %v, want %v", namespace, state, want)
	}
}

func TestListsPagesAndWatchesAgreeWithAModel(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			var snapshots []Snapshot
			var states []modelState
			for range 150 {
				w.step()
				snapshots, states = append(snapshots, w.collection.Snapshot()), append(states, maps.Clone(w.state))
				w.checkPages(snapshots[len(snapshots)-1], w.state)

				past := max(0, len(snapshots)-1-w.rng.IntN(30))
				rebuilt, err := w.collection.SnapshotAt(snapshots[past].Version, Part{})
				if err != nil {
					t.Fatal(err)
				}
				w.checkPages(rebuilt, states[past])
				w.checkPages(snapshots[past], states[past])
				w.checkWatch(snapshots[past].Version, states[past])
			}
			var objects int64
			for cluster := range w.sources {
				objects += w.collection.Usage(cluster, "").Objects
			}
			if objects != int64(len(w.state)) {
				t.Errorf("usage counts %d objects, want %d", objects, len(w.state))
			}
		})
	}
}

func TestAnOlderStateNeverGetsAHigherNumber(t *testing.T) {
	type change struct {
		key Key
		pod modelPod
	}
	for seed := range uint64(20) {
		w := newWorld(t, seed)
		var log []change // the member's history, of which the stream has delivered a part
		delivered := 0
		issued := map[Key]map[int64]int{}
		note := func(key Key, memberVersion int, number int64) {
			for otherNumber, otherVersion := range issued[key] {
				if otherVersion < memberVersion && otherNumber > number || otherVersion > memberVersion && otherNumber < number {
					t.Fatalf("seed %d: %v has number %d for version %d, and %d for %d", seed, key, number, memberVersion, otherNumber, otherVersion)
				}
			}
			if got, ok := w.collection.MemberVersion(1, key, number); ok && resourceversion.Newer(got, strconv.Itoa(memberVersion)) {
				t.Fatalf("seed %d: the number of version %d of %v would overwrite version %s", seed, memberVersion, key, got)
			}
			if issued[key] == nil {
				issued[key] = map[int64]int{}
			}
			issued[key][number] = memberVersion
		}
		deliver := func() {
			next := log[delivered]
			delivered++
			w.collection.Put(w.entry(next.key, next.pod))
			if held := w.collection.Get(next.key); held != nil {
				note(next.key, readBack(t, held, resourceversion.Min).version, w.collection.Version(held))
			}
		}
		for range 300 {
			switch dice := w.rng.IntN(3); {
			case dice == 0 || len(log) == 0:
				key := Key{"a", w.pick("web db"), "m1"}
				w.state[key] = w.pod()
				log = append(log, change{key, w.state[key]})
			case dice == 1 && delivered < len(log):
				deliver()
			default: // a reply, which may have been some time on its way
				shown := log[max(0, len(log)-1-w.rng.IntN(4))]
				reply, _ := w.sources["m1"].LiveEntry(shown.pod.json(shown.key), nil)
				number := w.collection.Number(reply)
				note(shown.key, shown.pod.version, number)
				if got, _ := w.collection.MemberVersion(1, shown.key, number); shown.pod == w.state[shown.key] && got != reply.MemberVersion() {
					t.Fatalf("seed %d: the number of the current version %s stands for %q", seed, reply.MemberVersion(), got)
				}
			}
		}
		for delivered < len(log) {
			deliver()
		}
		w.checkPages(w.collection.Snapshot(), w.state)
	}
}

func TestAVersionStandsOnlyForItsOwnObjectAndMember(t *testing.T) {
	w := newWorld(t, 0)
	web, db := Key{"a", "web", "m1"}, Key{"a", "db", "m1"}
	w.collection.Put(w.entry(web, modelPod{version: 7}))
	w.collection.Put(w.entry(db, modelPod{version: 8}))
	number := w.collection.Version(w.collection.Get(web))
	if got, ok := w.collection.MemberVersion(1, web, number); got != "7" || !ok {
		t.Errorf("web's number stands for %q", got)
	}
	if _, ok := w.collection.MemberVersion(1, db, number); ok {
		t.Error("web's number is taken for db")
	}
	if _, ok := w.collection.MemberVersion(9, web, number); ok {
		t.Error("web's number is taken in a later member of the same name")
	}
}

func TestOnlyWatchersOfBusyNamespacesFallBehind(t *testing.T) {
	w := newWorld(t, 0)
	start := w.cache.Version()
	busy, _ := w.collection.Watch(Part{Namespace: "a"}, start)
	quiet, _ := w.collection.Watch(Part{Namespace: "b"}, start)
	if _, _, err := quiet.Next(); err != nil {
		t.Fatal(err)
	}
	for w.collection.history.floor("a").seq == 0 {
		pod := w.pod()
		pod.app = strings.Repeat("x", 1<<20)
		w.collection.Put(w.entry(Key{"a", "web", "m1"}, pod))
	}
	if _, _, err := busy.Next(); !errors.Is(err, ErrExpired) {
		t.Errorf("the watcher that missed changes got %v", err)
	}
	if _, version, err := quiet.Next(); err != nil || version != w.cache.Version() {
		t.Errorf("the watcher that missed nothing is at %d of %d: %v", version, w.cache.Version(), err)
	}
	for _, version := range []int64{start, start - 1, w.cache.Version() + 1} {
		if _, err := w.collection.Watch(Part{}, version); !errors.Is(err, ErrExpired) {
			t.Errorf("a watch from %d, with the history after %d, got %v", version, start, err)
		}
	}
}

func TestForgettingExpiresWatchesInsteadOfDeleting(t *testing.T) {
	w := newWorld(t, 0)
	w.collection.Put(w.entry(Key{"a", "web", "m1"}, w.pod()))
	w.collection.Put(w.entry(Key{"b", "web", "m1"}, w.pod()))
	before := w.cache.Version()
	open, _ := w.collection.Watch(Part{Namespace: "a"}, before)
	w.collection.Forget("m1", func(namespace string) bool { return namespace == "a" })

	if events, _, err := open.Next(); !errors.Is(err, ErrExpired) {
		t.Errorf("the open watch got %v, %v", events, err)
	}
	for namespace, expired := range map[string]bool{"a": true, "": true, "b": false} {
		if _, err := w.collection.Watch(Part{Namespace: namespace}, before); errors.Is(err, ErrExpired) != expired {
			t.Errorf("resuming in %q got %v", namespace, err)
		}
	}
	if w.collection.Usage("m1", "").Objects != 1 {
		t.Error("the other namespace did not stay, alone")
	}
}

func TestAMemberCannotSayThatAnObjectIsAnothers(t *testing.T) {
	e, err := podSource("m1", 1).LiveEntry([]byte(`{"metadata":{"name":"x","labels":{"fleetlens.io/cluster":"m2"},`+
		`"annotations":{"fleetlens.io\/cluster":"m2"}},"metadata":{"annotations":{"fleetlens.io/cluster":"m2"}}}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	want := `{"kind":"Pod","apiVersion":"v1","metadata":{"name":"x","labels":{"fleetlens.io/cluster":"m2"},"annotations":{"fleetlens.io/cluster":"m1"}}}`
	if got := string(e.AppendJSON(nil, resourceversion.Min)); got != want || e.Labels().Has("fleetlens.io/cluster") {
		t.Errorf("it is served as %s", got)
	}
}
