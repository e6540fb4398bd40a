package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/rawjson"
	"fleetlens.io/fleetlens/internal/table"
)

// A watch is asked to last between this and twice this, so that the streams do not all renew at once.
const minWatchSeconds = 300

func (s *stream) watch() error {
	seconds := minWatchSeconds + rand.IntN(minWatchSeconds)
	due := time.Now().Add(time.Duration(seconds) * time.Second)
	ctx, cancel := context.WithDeadline(s.ctx, due.Add(30*time.Second))
	defer cancel()
	resp, err := s.request(ctx, url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"},
		"resourceVersion": {s.position}, "timeoutSeconds": {strconv.Itoa(seconds)},
	})
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	source := s.status.Load().source
	s.setCurrent(source)

	d := newDecoder(resp.Body)
	var fields rawjson.Object
	for {
		event, err := d.value()
		switch {
		case err != nil && time.Until(due) < time.Second:
			return nil
		case err != nil:
			return fmt.Errorf("%w: %w", errCut, err)
		}
		fields = rawjson.Split(fields[:0], rawjson.View(event))
		if err := s.apply(source, watch.EventType(fields.Get("type").Str), fields.Get("object").Raw); err != nil {
			return err
		}
	}
}

func (s *stream) apply(source *cache.Source, kind watch.EventType, payload string) error {
	if kind == watch.Error {
		var failure apierrors.StatusError
		if err := json.Unmarshal([]byte(payload), &failure.ErrStatus); err != nil {
			return err
		}
		return &failure
	}
	reply, err := table.ReadSingle(payload)
	if err != nil {
		return err
	}
	if kind == watch.Bookmark {
		for _, holder := range []string{payload, reply.Object} {
			if version := gjson.Get(holder, "metadata.resourceVersion").Str; version != "" {
				s.position = strings.Clone(version)
			}
		}
		return nil
	}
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
	return nil
}
