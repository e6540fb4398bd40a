package ingest

import (
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member/listwatch"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	"fleetlens.io/fleetlens/internal/object/table"
)

// A stream is its follower's handler. It reads a list aside, hands it to the cache at once, and then applies events.
var _ listwatch.Handler = &stream{}

func (s *stream) BeginList() error {
	if s.synced() {
		s.setStale(errRelisting)
	}
	s.collection.BeginList(s.feed.member.ID)
	s.position.beginList()
	return nil
}

func (s *stream) Add(object, cells []byte) error {
	e, err := s.collection.NewEntry(s.listSource(), object, cells)
	if err == nil {
		s.entries = append(s.entries, e)
		s.staged += e.Size()
	}
	return err
}

// listSource returns the source for the list's entries: the last list's if nothing has changed, so that the cache
// can keep the entries that it has.
func (s *stream) listSource() *cache.Source {
	if s.source == nil {
		m, shape, gr := s.feed.member, s.follower.Shape, s.resource.GVR.GroupResource()
		s.source = &cache.Source{
			Cluster: m.Name, Member: m.ID, Kind: s.resource.GVK(),
			Layout: table.NewLayout(gr, shape.Columns, shape.DatePaths), Fields: cache.SelectableFields(gr, shape.SelectableFields),
		}
		if last := s.status.Load().source; last != nil && last.Equal(s.source) {
			s.source = last
		}
	}
	return s.source
}

func (s *stream) EndPage(int, bool) error { return s.fits() }

// Commit stores a list. A cluster-wide one takes over from the narrower streams, and leaves alone the namespaces
// in which those had already seen more, so that nothing goes back in time.
func (s *stream) Commit(version string) error {
	defer s.dropList()
	var narrower []*stream
	s.ahead = map[string]string{}
	for _, other := range s.feed.streamsOf(s.resource.GVR) {
		if s.namespace != "" || other == s {
			continue
		}
		other.stop()
		other.retired.Store(true)
		narrower = append(narrower, other)
		if reached := other.follower.Cursor; reached.Outages == s.follower.Outages && resourceversion.Newer(reached.Version, version) {
			s.ahead[other.namespace] = reached.Version
		}
	}
	s.collection.Replace(s.feed.member.Name, func(namespace string) bool {
		return (s.namespace == "" || namespace == s.namespace) && s.ahead[namespace] == ""
	}, s.entries)
	s.listed.Store(s.staged)
	s.recordList()
	s.setCurrent(s.listSource())
	s.feed.swap(s.resource.GVR, narrower, nil)
	return nil
}

func (s *stream) dropList() {
	s.source, s.entries, s.staged = nil, nil, 0
	s.admitted.Store(0)
}

func (s *stream) Opened() { s.setCurrent(s.status.Load().source) }

func (s *stream) Change(event listwatch.Event) error {
	if event.Type == watch.Bookmark {
		s.position.reach(event.Version)
		return nil
	}
	e, err := s.collection.NewEntry(s.status.Load().source, rawjson.Bytes(event.Object), rawjson.Bytes(event.Cells))
	if err != nil {
		return err
	}
	if ahead := s.ahead[e.Namespace()]; ahead == "" || resourceversion.Newer(event.Version, ahead) {
		s.store(e, event.Type == watch.Deleted)
	}
	s.position.change(event.Version)
	return nil
}

// store gives a change to the cache, and then to the history, which may compare itself with the cache at any time.
func (s *stream) store(e *cache.Entry, deleted bool) {
	var before *cache.Entry
	if s.trackOf(e.Namespace()) != nil {
		before = s.collection.Get(e.Key())
	}
	if deleted {
		s.collection.Delete(e)
	} else {
		s.collection.Put(e)
	}
	s.trackOf(e.Namespace()).Change(before, e, deleted)
}

func (s *stream) Interrupted(err error, stale bool) {
	s.dropList()
	if err != nil {
		s.feed.restarts.Add(1)
	}
	if stale {
		s.setStale(err)
	}
	if s.lacks > 0 {
		s.awaitRoom()
	}
}
