package history

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// model is a member, and what a perfect record of it would say.
type model struct {
	*rig
	random *rand.Rand
	// objects are the member's, and seen are those that the stream last brought, by namespace and name.
	objects, seen map[string]string
	// awaySince is set while the stream brings nothing.
	awaySince time.Time

	changes []string
	states  map[string][2]string
	moments map[time.Time]map[string]string
	gaps    []time.Time
}

// essence is an object, noise aside.
func essence(object string) string { return gjson.Get(object, "[metadata.uid,data]").Raw }

func (m *model) changeMember() {
	namespace, name := []string{"a", "b"}[m.random.IntN(2)], fmt.Sprint("cm-", m.random.IntN(4))
	key := namespace + "/" + name
	old, uid := m.objects[key], fmt.Sprint("uid-", m.version)
	data := fmt.Sprintf(`{"value":"%d","text":%q}`, m.random.IntN(3), strings.Repeat("line\n", m.random.IntN(2)*200))
	kind := m.random.IntN(4)
	if old != "" {
		if uid = gjson.Get(old, "metadata.uid").Str; kind == 1 { // only the heartbeat changes
			data = gjson.Get(old, "data").Raw
		}
	}
	object := m.object(namespace, name, uid, fmt.Sprintf(`"data":%s,"status":{"lastHeartbeatTime":%q}`, data, m.time().UTC().Format(time.RFC3339)))
	isDeleted := old != "" && kind == 0
	if m.objects[key] = object; isDeleted {
		delete(m.objects, key)
	}
	if m.awaySince.IsZero() {
		m.watch(object, isDeleted)
		m.see()
	}
}

// see notes the differences that the stream has just brought.
func (m *model) see() {
	note := func(changeType searchv1alpha1.ChangeType, key string) {
		m.changes = append(m.changes, fmt.Sprint(m.time().Unix(), changeType, key, m.awaySince.Unix()))
		before, after := m.seen[key], m.objects[key]
		switch changeType {
		case searchv1alpha1.ChangeCreated:
			before = ""
		case searchv1alpha1.ChangeDeleted:
			after = ""
		}
		m.states[fmt.Sprint(m.time().Unix(), changeType, key)] = [2]string{essence(before), essence(after)}
	}
	for key, old := range m.seen {
		if gjson.Get(m.objects[key], "metadata.uid").Str != gjson.Get(old, "metadata.uid").Str {
			note(searchv1alpha1.ChangeDeleted, key)
		} else if essence(old) != essence(m.objects[key]) {
			note(searchv1alpha1.ChangeUpdated, key)
		}
	}
	for key, object := range m.objects {
		if gjson.Get(m.seen[key], "metadata.uid").Str != gjson.Get(object, "metadata.uid").Str {
			note(searchv1alpha1.ChangeCreated, key)
		}
	}
	m.seen = maps.Clone(m.objects)
	m.moments[m.time().Add(500*time.Millisecond)] = m.seen
}

func (m *model) goAway() {
	if m.awaySince.IsZero() {
		m.awaySince = m.pass(time.Second)
		m.track.Pause(m.awaySince, "it was away")
		m.gaps = append(m.gaps, m.awaySince)
	}
}

func TestTheRecordEqualsAModelThroughOutagesAndRestarts(t *testing.T) {
	for seed := range uint64(3) {
		m := &model{rig: newRig(t), random: rand.New(rand.NewPCG(21, seed)), objects: map[string]string{}, moments: map[time.Time]map[string]string{}}
		m.awaySince, m.states = m.time(), map[string][2]string{}
		for range 5 {
			m.changeMember()
		}
		m.start()
		m.list(slices.Collect(maps.Values(m.objects))...)
		m.seen, m.awaySince = maps.Clone(m.objects), time.Time{}
		for step := range 200 {
			switch choice := m.random.IntN(30); {
			case !m.awaySince.IsZero() && (choice < 8 || step == 199):
				m.list(slices.Collect(maps.Values(m.objects))...)
				m.see()
				m.awaySince = time.Time{}
			case choice == 8 && step < 190:
				m.goAway()
			case choice == 9 && step < 190:
				m.goAway()
				m.start()
			default:
				m.changeMember()
			}
		}
		m.check(seed)
	}
}

func (m *model) check(seed uint64) {
	stream := m.settle()
	var got []string
	ids := map[string]bool{}
	// A small page, over two parts, has to be merged and continued.
	search := Search{Parts: []Part{{Streams: []*Stream{stream}, Namespace: "a"}, {Streams: []*Stream{stream}, Namespace: "b"}}, Until: m.time(), All: true, Limit: 7}
	for more := true; more; {
		found, err := m.Changes(m.t.Context(), search)
		m.must(err)
		for _, c := range found.Changes {
			var since time.Time
			if c.Since != nil {
				since = c.Since.Time
			}
			got, ids[c.ID] = append(got, fmt.Sprint(c.Time.Unix(), c.Type, c.Namespace+"/"+c.Name, since.Unix())), true
			search.Until = c.Time.Add(-time.Microsecond)
			m.checkStates(search.Parts, c)
		}
		more = found.HasMore
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(m.changes))) || len(ids) != len(got) {
		m.t.Fatalf("seed %d: %d IDs for the changes\n%q\nwant\n%q", seed, len(ids), got, slices.Sorted(slices.Values(m.changes)))
	}
	for when, want := range m.moments {
		namespace := []string{"", "a"}[when.Unix()%2]
		objects, err := m.at(stream, when, namespace)
		m.must(err)
		want = maps.Clone(want)
		maps.DeleteFunc(want, func(key, _ string) bool { return !strings.HasPrefix(key, namespace) })
		if !maps.EqualFunc(objects, want, func(a, b string) bool { return essence(a) == essence(b) }) {
			m.t.Fatalf("seed %d, at %s: got %v, want %v", seed, when, objects, want)
		}
	}
	var gaps []time.Time
	for _, gap := range stream.Gaps("", time.Time{}, m.time()) {
		gaps = append(gaps, gap.Since)
	}
	if !slices.EqualFunc(gaps, m.gaps, time.Time.Equal) || len(gaps) == 0 {
		m.t.Fatalf("seed %d: the gaps begin at %v, want %v", seed, gaps, m.gaps)
	}
}

// checkStates asks for a change by its ID, and holds its states against what the member had just before and after.
func (m *model) checkStates(parts []Part, c searchv1alpha1.Change) {
	id, err := change.ParseID(c.ID)
	m.must(err)
	found, err := m.Changes(m.t.Context(), Search{Parts: parts, Until: m.time(), All: true, IDs: []uint64{id}, Limit: 7})
	m.must(err)
	if len(found.Changes) != 1 || found.Changes[0].ID != c.ID {
		m.t.Fatalf("the ID %s finds %v", c.ID, found.Changes)
	}
	states := found.Changes[0].States
	got := [2]string{essence(string(states.Before.Raw)), essence(string(states.After.Raw))}
	if want := m.states[fmt.Sprint(c.Time.Unix(), c.Type, c.Namespace+"/"+c.Name)]; got != want {
		m.t.Fatalf("%s of %s has the states %q, want %q", c.Type, c.Name, got, want)
	}
}

func TestADeltaMakesItsTarget(t *testing.T) {
	random := rand.New(rand.NewPCG(21, 4))
	some := func(size int) (text []byte) {
		for range random.IntN(size) {
			text = append(text, "ab{}"[random.IntN(4)])
		}
		return text
	}
	for range 300 {
		base, edits := some(3000), random.IntN(6)
		target := slices.Clone(base)
		for range edits {
			at := random.IntN(len(target) + 1)
			target = slices.Concat(target[:at], some(10), target[min(at+random.IntN(10), len(target)):])
		}
		delta := appendDelta(nil, base, target)
		if got, err := applyDelta(nil, base, delta); err != nil || !bytes.Equal(got, target) || len(delta) > 48*(edits+1) {
			t.Fatalf("a delta of %d bytes for %d edits makes %q, %v; want %q", len(delta), edits, got, err, target)
		}
		if got, err := applyDelta(nil, base[:len(base)/2], delta); len(base) > 500 && err == nil {
			t.Fatalf("a delta was applied to another base, and made %q", got)
		}
	}
}
