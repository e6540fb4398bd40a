package registry

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
)

func (s *stream) watch() error {
	source := s.status.Load().source
	s.headway.reach(s.position)
	return s.remote().Watch(s.ctx, s.position, Watcher{
		Opened:   func() { s.setCurrent(source) },
		Bookmark: func(version string) { s.position = version; s.headway.reach(version) },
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
	case ahead != "" && !cache.Newer(e.MemberVersion(), ahead):
	case kind == watch.Deleted:
		s.collection.Delete(e)
	default:
		s.collection.Put(e)
	}
	s.position = strings.Clone(e.MemberVersion())
	s.headway.change(s.position)
	return nil
}
