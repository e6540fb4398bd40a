package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
)

// A watch is asked to last between this and twice this, so that the streams do not all renew at once.
const minWatchSeconds = 300

// ErrCut marks a watch that ended before its time.
var ErrCut = errors.New("its watch was cut")

// Remote is one resource of one member, in one namespace or in all. It is read as Tables with whole objects.
type Remote struct {
	Member    *member.Member
	Resource  *discovery.Resource
	Namespace string
}

// Request starts a list or a watch.
func (r Remote) Request(ctx context.Context, query url.Values) (*http.Response, error) {
	query.Set("includeObject", "Object")
	req := member.NewRequest(ctx, http.MethodGet, r.Resource.Path(r.Namespace), query, nil)
	req.Header.Set("Accept", AcceptTable)
	return r.Member.Read(req)
}

// Watcher is told what a watch brings.
type Watcher struct {
	// Opened is called once the member has accepted the watch.
	Opened   func()
	Bookmark func(version string)
	// Change is given text that is valid only during the call.
	Change func(watch.EventType, table.Single) error
}

// Watch follows the resource from one of the member's versions. It returns nil when the watch has run its time.
func (r Remote) Watch(ctx context.Context, position string, w Watcher) error {
	seconds := minWatchSeconds + rand.IntN(minWatchSeconds)
	due := time.Now().Add(time.Duration(seconds) * time.Second)
	ctx, cancel := context.WithDeadline(ctx, due.Add(30*time.Second))
	defer cancel()
	resp, err := r.Request(ctx, url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"},
		"resourceVersion": {position}, "timeoutSeconds": {strconv.Itoa(seconds)},
	})
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	w.Opened()

	d := newDecoder(resp.Body)
	var fields rawjson.Object
	for {
		event, err := d.value()
		switch {
		case err != nil && time.Until(due) < time.Second:
			return nil
		case err != nil:
			return fmt.Errorf("%w: %w", ErrCut, err)
		}
		fields = rawjson.Split(fields[:0], rawjson.View(event))
		if err := w.tell(watch.EventType(fields.Get("type").Str), fields.Get("object").Raw); err != nil {
			return err
		}
	}
}

func (w Watcher) tell(kind watch.EventType, payload string) error {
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
	if kind != watch.Bookmark {
		return w.Change(kind, reply)
	}
	for _, holder := range []string{payload, reply.Object} {
		if version := gjson.Get(holder, "metadata.resourceVersion").Str; version != "" {
			w.Bookmark(strings.Clone(version))
		}
	}
	return nil
}
