package cache

import (
	"errors"
	"testing"
)

func TestARebaseRenumbersEveryEntryAndVoidsEarlierVersions(t *testing.T) {
	for seed := range uint64(20) {
		w, web := newWorld(t, seed), Key{"a", "web", "m1"}
		for range 100 {
			w.step()
		}
		w.state[web] = w.pod()
		w.collection.Put(w.entry(web, w.state[web]))
		stored, ahead := w.collection.Version(w.collection.Get(web)), w.pod()
		live, page := w.collection.Number(w.entry(web, ahead)), w.collection.Snapshot()
		w.collection.Pin(page, "")
		quiet, _ := w.collection.Watch(Part{Namespace: "quiet"}, page.Version)
		if _, _, err := quiet.Next(); err != nil {
			t.Fatal(err)
		}

		base := w.cache.Version() + 1
		w.cache.Rebase(base)

		if _, _, err := quiet.Next(); !errors.Is(err, ErrExpired) {
			t.Errorf("an open watch got %v", err)
		}
		for _, version := range []int64{stored, live, page.Version} {
			_, watchErr := w.collection.Watch(Part{}, version)
			_, pageErr := w.collection.SnapshotAt(version, Part{})
			_, accepted := w.collection.MemberVersion(1, web, version)
			if !errors.Is(watchErr, ErrExpired) || !errors.Is(pageErr, ErrExpired) || accepted {
				t.Errorf("at %d, a watch got %v, a page %v, and a write %v", version, watchErr, pageErr, accepted)
			}
		}
		now, count := w.collection.Snapshot(), 0
		for e := range now.Scan(Range{}) {
			version := w.collection.Version(e)
			if count++; version <= base || version > now.Version || readBack(t, e, version) != w.state[e.Key()] {
				t.Errorf("%v is at %d, with the base at %d", e.Key(), version, base)
			}
			if own, _ := w.collection.MemberVersion(e.Source().Member, e.Key(), version); own != e.MemberVersion() {
				t.Errorf("the new version of %v stands for %q", e.Key(), own)
			}
		}
		if count != len(w.state) {
			t.Errorf("%d of %d entries are left", count, len(w.state))
		}
		watcher, err := w.collection.Watch(Part{}, now.Version)
		if err != nil {
			t.Fatal(err)
		}
		w.collection.Put(w.entry(web, ahead))
		if events, _, err := watcher.Next(); err != nil || len(events) != 1 || watcher.Version(events[0]) <= now.Version {
			t.Errorf("a new watch got %v, %v", events, err)
		}
	}
}
