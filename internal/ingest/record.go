package ingest

import (
	"iter"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/history"
)

const notCached = "they were no longer cached for good"

// setRecorded has a stream's changes go to the history, if there is one, or no longer. Only reconcile calls it.
func (s *stream) setRecorded(isRecorded bool) {
	recorder, m := s.feed.ingester.options.History, s.feed.member
	if !isRecorded || recorder == nil || !history.Records(s.resource.GVR.GroupResource()) {
		s.track.Swap(nil).Close(notCached)
		return
	} else if s.track.Load() != nil {
		return
	}
	s.track.Store(recorder.Track(history.Origin{Member: m.ID, Resource: s.resource.GVR, Namespace: s.namespace, Entries: func() iter.Seq[*cache.Entry] {
		return s.collection.Snapshot().Scan(cache.Range{Cluster: m.Name, Namespace: s.namespace})
	}}))
	// A stream that has been running has its list in the cache already.
	s.recording.Lock()
	defer s.recording.Unlock()
	if status := s.status.Load(); status.source != nil {
		if s.track.Load().Listed(s.shape); status.err != nil {
			s.track.Load().Pause(status.staleSince, status.err.Error())
		}
	}
}

// recordList tells the history of a list that the cache has just taken.
func (s *stream) recordList() {
	s.recording.Lock()
	defer s.recording.Unlock()
	shape := s.follower.Shape
	s.shape = history.Shape{Kind: s.resource.Kind, Columns: shape.Columns, DatePaths: shape.DatePaths, SelectableFields: shape.SelectableFields}
	s.track.Load().Listed(s.shape)
}

// recordStatus tells the history whether the stream follows its member.
func (s *stream) recordStatus() {
	s.recording.Lock()
	defer s.recording.Unlock()
	if status := s.status.Load(); status.err != nil {
		s.track.Load().Pause(earliest(status.staleSince, time.Now()), status.err.Error())
	} else {
		s.track.Load().Resume()
	}
}
