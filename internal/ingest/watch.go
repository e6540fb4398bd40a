package ingest

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	"fleetlens.io/fleetlens/internal/object/table"
)

func (s *stream) watch() error {
	source := s.status.Load().source
	s.position.reach(s.version)
	return s.remote().Watch(s.ctx, s.version, Watcher{
		Opened:   func() { s.setCurrent(source) },
		Bookmark: func(version string) { s.version = version; s.position.reach(version) },
		Change:   func(kind watch.EventType, reply table.Single) error { return s.apply(source, kind, reply) },
	})
}

func (s *stream) apply(source *cache.Source, kind watch.EventType, reply table.Single) error {
	if len(reply.Columns) > 0 && !source.Layout.HasColumns(reply.Columns) {
		return errors.New("its columns have changed")
	}
	e, err := s.collection.NewEntry(source, rawjson.Bytes(reply.Object), rawjson.Bytes(reply.Cells))
	if err != nil {
		return err
	}
	switch ahead := s.ahead[e.Namespace()]; {
	case ahead != "" && !resourceversion.Newer(e.MemberVersion(), ahead):
	case kind == watch.Deleted:
		s.collection.Delete(e)
	default:
		s.collection.Put(e)
	}
	s.version = strings.Clone(e.MemberVersion())
	s.position.change(s.version)
	return nil
}
