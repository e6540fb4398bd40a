package ingest

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"net/url"
	"slices"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/history"
)

const notCached = "they were no longer cached for good"

// tracks are those of one stream, by namespace. A map that a stream has been given does not change.
type tracks map[string]*history.Track

func (s *stream) currentTracks() tracks {
	if current := s.tracks.Load(); current != nil {
		return *current
	}
	return nil
}

// trackOf returns the track of a namespace's objects, or nil.
func (s *stream) trackOf(namespace string) *history.Track {
	current := s.currentTracks()
	return cmp.Or(current[""], current[namespace])
}

// setRecorded has the history, if there is one, record the stream's part of the namespaces that are cached for good.
// A cluster-wide stream that runs on demand has taken over from theirs, so it has a track for each.
func (s *stream) setRecorded(always []string) {
	recorder := s.feed.ingester.options.History
	if recorder == nil || !history.Records(s.resource.GVR.GroupResource()) {
		return
	}
	s.recording.Lock()
	defer s.recording.Unlock()
	if s.ctx.Err() != nil { // it is being stopped, perhaps by a cluster-wide stream, and nothing would close a new track
		return
	}
	var wanted []string
	if includes(always, s.namespace) {
		wanted = []string{s.namespace}
	} else if s.namespace == "" {
		wanted = always
	}
	next := tracks{}
	maps.Copy(next, s.currentTracks())
	for namespace, track := range next {
		if !slices.Contains(wanted, namespace) {
			track.Close(notCached)
			delete(next, namespace)
		}
	}
	var begun []*history.Track
	for _, namespace := range wanted {
		if next[namespace] == nil {
			next[namespace] = recorder.Track(s.origin(namespace))
			begun = append(begun, next[namespace])
		}
	}
	s.tracks.Store(&next)
	if s.shape.Kind == "" {
		return
	}
	// The stream has its list in the cache already. The new tracks get its changes by now, so they miss none after this.
	for _, track := range begun {
		track.Listed(s.shape)
		s.tellStatus(track)
	}
}

func (s *stream) origin(namespace string) history.Origin {
	m := s.feed.member
	return history.Origin{Member: m.ID, Resource: s.resource.GVR, Namespace: namespace, Entries: func() iter.Seq[*cache.Entry] {
		return s.collection.Snapshot().Scan(cache.Range{Cluster: m.Name, Namespace: namespace})
	}}
}

// endRecording closes the tracks of a stream that has stopped.
func (s *stream) endRecording(why string) {
	s.recording.Lock()
	defer s.recording.Unlock()
	for _, track := range s.currentTracks() {
		track.Close(why)
	}
	s.tracks.Store(nil)
}

// recordList tells the history of a list that the cache has just taken.
func (s *stream) recordList() {
	s.recording.Lock()
	defer s.recording.Unlock()
	shape := s.follower.Shape
	s.shape = history.Shape{Kind: s.resource.Kind, Columns: shape.Columns, DatePaths: shape.DatePaths, SelectableFields: shape.SelectableFields}
	for _, track := range s.currentTracks() {
		track.Listed(s.shape)
	}
}

// recordStatus tells the history whether the stream follows its member.
func (s *stream) recordStatus() {
	s.recording.Lock()
	defer s.recording.Unlock()
	for _, track := range s.currentTracks() {
		s.tellStatus(track)
	}
}

func (s *stream) tellStatus(track *history.Track) {
	if status := s.status.Load(); status.err != nil {
		cause := status.err
		if request, isOfRequest := errors.AsType[*url.Error](cause); isOfRequest {
			cause = request.Err // without each kind's own URL, an outage is one gap and not one for each kind
		}
		track.Pause(earliest(status.staleSince, time.Now()), cause.Error())
	} else {
		track.Resume()
	}
}
