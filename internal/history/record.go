package history

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/change"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// The types of a change, as the record has them.
const (
	created = iota
	updated
	deleted
)

// place is where an object is in the record.
type place struct {
	stream          int64
	namespace, name string
}

// head is an object's latest state in the record.
type head struct {
	row                   int64
	uid, version, trouble string
	state                 state
}

func resourceName(gvr schema.GroupVersionResource) string {
	return gvr.Resource + "." + gvr.Version + "." + gvr.Group
}

// head returns an object's latest state, which is valid until the next call, or nil.
func (w *writer) head(at place) (*head, error) {
	h, packed := &head{}, []byte(nil)
	found, err := w.scan("SELECT rowid, uid, version, trouble, state FROM objects WHERE stream = ? AND namespace = ? AND name = ?",
		[]any{at.stream, at.namespace, at.name}, &h.row, &h.uid, &h.version, &h.trouble, &packed)
	if !found || err != nil {
		return nil, err
	}
	w.buffers.old, err = unpack(w.buffers.old, at.name, packed)
	h.state = w.buffers.old
	return h, err
}

// event is a change on its way into the record.
type event struct {
	place
	cluster, kind string
	// since is set if it happened at some time from then on, and isSilent if there is nothing earlier to tell it from.
	since    int64
	isSilent bool
}

func (w *writer) change(t *Track, c *changed) error {
	e := event{place: place{t.stream, c.after.Namespace(), c.after.Name()}, cluster: c.after.Cluster(), kind: snapshot.KindOf(c.after), since: c.since}
	if c.deleted {
		return w.remove(e)
	}
	return w.put(e, c.before, c.after)
}

// put records an object's new state. before is the entry that it has followed in the cache, if that is known.
func (w *writer) put(e event, before, after *cache.Entry) error {
	old, err := w.head(e.place)
	if err != nil || old != nil && old.uid == after.UID() && old.version == after.MemberVersion() {
		return err
	}
	if old != nil && old.uid != after.UID() { // another object of the same name
		if err := w.remove(e); err != nil {
			return err
		}
		old = nil
	}
	var hasHidden bool
	w.buffers.state, hasHidden = appendState(w.buffers.state[:0], e.kind, after)
	now, changeType, message := state(w.buffers.state), created, ""
	states := change.States{Kind: e.kind, After: now.object()}
	if old != nil {
		changeType, states.Before, states.Trouble = updated, old.state.object(), old.trouble
		if hasHidden && before != nil {
			states.HiddenFields = change.Fields(snapshot.Open(before).JSON, snapshot.Open(after).JSON)
		}
	}
	verdict := change.Judge(states)
	if old != nil && hasHidden && before == nil {
		message = "values that are not recorded may have changed"
		if verdict.IsNoise { // its version has changed, and nothing else that is recorded
			verdict = change.Verdict{IsNotable: true, Trouble: old.trouble}
		}
	}
	if verdict.IsNoise && hasHidden { // so that the next list does not suspect its values
		_, err = w.exec("UPDATE objects SET version = ? WHERE stream = ? AND namespace = ? AND name = ?", after.MemberVersion(), e.stream, e.namespace, e.name)
	}
	if verdict.IsNoise {
		return err
	}
	if err := w.saveHead(e.place, old, after, verdict.Trouble, now); err != nil || e.isSilent {
		return err
	}
	d := detail{Manager: verdict.Manager, Fields: verdict.Fields, MoreFields: verdict.MoreFields, Health: verdict.Health, Message: message}
	var earlier state
	if d.describe(now); old != nil {
		earlier = old.state
		d.describeEarlier(earlier)
	}
	return w.log(e, change.ID(e.cluster, after.UID(), after.MemberVersion()), changeType, verdict.IsNotable, &d, now, earlier)
}

// saveHead stores an object's latest state, in the place of old if it has one.
func (w *writer) saveHead(at place, old *head, e *cache.Entry, trouble string, now state) error {
	packed, err := w.pack(at.name, now)
	switch {
	case err != nil:
	case old != nil:
		_, err = w.exec("UPDATE objects SET version = ?, trouble = ?, state = ? WHERE rowid = ?", e.MemberVersion(), trouble, packed, old.row)
	default:
		_, err = w.exec("INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?)", at.stream, at.namespace, at.name, e.UID(), e.MemberVersion(), trouble, packed)
	}
	return err
}

// remove records that an object has been deleted.
func (w *writer) remove(e event) error {
	old, err := w.head(e.place)
	if err != nil || old == nil {
		return err
	}
	if _, err := w.exec("DELETE FROM objects WHERE stream = ? AND namespace = ? AND name = ?", e.stream, e.namespace, e.name); err != nil || e.isSilent {
		return err
	}
	var d detail
	d.describe(old.state)
	return w.log(e, change.ID(e.cluster, old.uid, ""), deleted, change.Judge(change.States{Kind: e.kind, Before: old.state.object()}).IsNotable, &d, nil, old.state)
}

// log adds a change, with what turns its later state back into the earlier.
func (w *writer) log(e event, id uint64, changeType int, isNotable bool, d *detail, later, earlier state) error {
	w.buffers.plain = appendDelta(append(d.appendJSON(w.buffers.plain[:0]), separator), later, earlier)
	packed, err := w.pack(e.name, w.buffers.plain)
	if err != nil {
		return err
	}
	user := ""
	if write := w.writes[id]; write != nil && e.since == 0 {
		user, isNotable = write.User, isNotable || write.IsNotable
	}
	w.txChanges++
	_, err = w.exec("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", w.tick(), int64(id), e.stream, e.namespace, e.name, changeType, isNotable, e.since, user, packed)
	return err
}

// pack compresses something to store. The result is valid until the next call.
func (w *writer) pack(name string, plain []byte) ([]byte, error) {
	w.buffers.packed = w.packer.append(w.buffers.packed[:0], name, plain)
	size := int64(len(w.buffers.packed))
	if w.txBytes += size; size > w.room.value {
		return nil, &Failure{Full, fmt.Sprintf("an object takes %d KiB, which is too much for a history of this size: raise --history-size", size>>10)}
	}
	return w.buffers.packed, nil
}

// list brings a stream's objects in step with the cache, and begins a span.
func (w *writer) list(t *Track, l *listed) (err error) {
	if t.stream, err = w.saveStream(t.Resource, l); err != nil {
		return err
	}
	w.listing = t.stream
	defer func() { w.listing = 0 }()
	known, err := w.lastKnown(t.stream)
	if err != nil {
		return err
	}
	versions, err := w.versions(t)
	if err != nil {
		return err
	}
	eventAt := func(at place) event {
		since := max(known[""], known[at.namespace])
		return event{at, l.identity.Name, schema.GroupKind{Group: t.Resource.Group, Kind: l.shape.Kind}.String(), since, since == 0}
	}
	for entry := range l.entries {
		at := place{t.stream, entry.Namespace(), entry.Name()}
		version := versions[at]
		if delete(versions, at); version == entry.UID()+entry.MemberVersion() {
			continue
		}
		if err := w.put(eventAt(at), nil, entry); err != nil {
			return err
		} else if err := w.commitIfDue(); err != nil {
			return err
		}
	}
	for at := range maps.Keys(versions) {
		if err := w.remove(eventAt(at)); err != nil {
			return err
		} else if err := w.commitIfDue(); err != nil {
			return err
		}
	}
	return w.beginSpan(t)
}

func (w *writer) saveStream(resource schema.GroupVersionResource, l *listed) (stream int64, _ error) {
	shape, err := json.Marshal(l.shape)
	if err != nil {
		return 0, err
	}
	const save = "INSERT INTO streams (member, resource, shape) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET shape = excluded.shape RETURNING id"
	if _, err := w.statement(save); err != nil { // this begins the transaction
		return 0, err
	}
	member, err := saveMember(w.tx, l.identity)
	if err == nil {
		_, err = w.scan(save, []any{member, resourceName(resource), string(shape)}, &stream)
	}
	return stream, err
}

// lastKnown returns when each namespace of a stream that has been recorded was last known, with "" for all.
func (w *writer) lastKnown(stream int64) (map[string]int64, error) {
	known, namespace, at := map[string]int64{}, "", int64(0)
	rows, err := w.query("SELECT namespace, max(coalesce(ended, ?)) FROM spans WHERE stream = ? GROUP BY namespace", w.clock, stream)
	return known, eachRow(rows, err, []any{&namespace, &at}, func() (bool, error) { known[namespace] = at; return true, nil })
}

// versions returns the UID and the version of each object that the record has of a track.
func (w *writer) versions(t *Track) (map[place]string, error) {
	versions, at, version := map[place]string{}, place{stream: t.stream}, ""
	rows, err := w.query("SELECT namespace, name, uid || version FROM objects WHERE stream = ?1 AND (?2 = '' OR namespace = ?2)", t.stream, t.Namespace)
	return versions, eachRow(rows, err, []any{&at.namespace, &at.name, &version}, func() (bool, error) { versions[at] = version; return true, nil })
}

// describe notes what a change is found and grouped by.
func (d *detail) describe(s state) {
	if d.Labels = json.RawMessage(gjson.Get(s.object(), "metadata.labels").Raw); d.Health != "" {
		d.Workload = gjson.Get(s.object(), "metadata.generateName").Str
	}
}

func (d *detail) describeEarlier(s state) {
	if labels := gjson.Get(s.object(), "metadata.labels").Raw; labels != string(d.Labels) && labels == "" {
		d.LabelsBefore = json.RawMessage("{}")
	} else if labels != string(d.Labels) {
		d.LabelsBefore = json.RawMessage(labels)
	}
}
