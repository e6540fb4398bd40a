package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
)

const (
	bookmarkInterval = 30 * time.Second
	// A watch that sets no timeout lasts between this and twice this, as on kube-apiserver.
	minWatchTimeout = 30 * time.Minute
	maxWatchSeconds = 365 * 24 * 60 * 60
)

func (p *proxy) watch(w http.ResponseWriter, r *request) error {
	o, err := r.listOptions()
	if err != nil {
		return err
	}
	initial, after := o.version == 0, o.version
	if o.SendInitialEvents != nil {
		initial = *o.SendInitialEvents
	}
	if initial { // the version only says "not older than"
		if after, err = 0, p.fleet.RefuseFuture(o.version); err != nil {
			return err
		}
	}
	stream, err := r.caller.Watch(r.Context(), o.Read, after)
	if apierrors.IsResourceExpired(err) {
		r.serveEvents(w, func(_ context.Context, out eventSink) { sendError(out, err) })
		return nil
	} else if err != nil {
		return err
	}
	defer stream.Close()
	qualified := r.qualifiesList(o, func() bool { return r.caller.Pinned(r.Context(), stream.Listing) })
	if initial {
		if err := r.guardCopies(o, stream.Listing, qualified); err != nil {
			return err
		}
	}
	r.caller.WarnPartial(r.Context(), stream.Warnings...)
	r.auditMembers(stream.Clusters()...)
	// kubectl get NAME --watch has printed every copy by now, and passes over one event in their place.
	asOneEvent := r.kubectlCommand() == "get" && o.format.form == tableRow && o.isByName() && o.ResourceVersion == "0"
	r.serveEvents(w, func(ctx context.Context, out eventSink) {
		session := &watchSession{listOptions: o, stream: stream, out: out, memo: &p.events, rd: r.newRenderer(o.format, qualified, stream.Columns)}
		if chunked, ok := out.(chunkedSink); ok {
			session.rd.out = chunked.output
		}
		if !initial || session.sendInitialEvents(asOneEvent) {
			session.follow(ctx)
		}
	})
	return nil
}

type watchSession struct {
	*listOptions
	stream *fleet.Watch
	out    eventSink
	rd     *renderer
	memo   *eventMemo
	// sentColumns is set after the first event of a Table watch, which alone has the column definitions.
	sentColumns bool
}

func (s *watchSession) sendInitialEvents(asOne bool) bool {
	var rows []fleet.Change
	for e := range s.stream.After(cache.Key{}) {
		change := fleet.Change{Type: watch.Added, Entry: e, Version: s.stream.VersionOf(e)}
		if asOne {
			rows = append(rows, change)
		} else if !s.out.send(func(dst []byte) []byte { return s.appendChange(dst, change) }) {
			return false
		}
	}
	if len(rows) > 0 {
		s.sentColumns = true
		s.out.send(func(dst []byte) []byte {
			return append(s.rd.appendRows(appendEventStart(dst, watch.Added), rows), eventEnd...)
		})
	}
	return s.SendInitialEvents == nil || s.sendBookmark(s.stream.Version(), true)
}

func (s *watchSession) follow(ctx context.Context) {
	timeout := minWatchTimeout + rand.N(minWatchTimeout)
	if s.TimeoutSeconds != nil && *s.TimeoutSeconds != 0 {
		timeout = time.Duration(min(max(*s.TimeoutSeconds, 0), maxWatchSeconds)) * time.Second
	}
	end := time.Now().Add(timeout)
	due := time.Now().Add(min(bookmarkInterval, timeout))
	tick := time.NewTimer(time.Until(due))
	defer tick.Stop()
	for reached := s.version; s.out.flush(); {
		changes, version, err := s.stream.Next(ctx, tick.C)
		if err != nil {
			if cause := context.Cause(ctx); apierrors.IsForbidden(cause) {
				sendError(s.out, cause)
			} else if cause == nil && !errors.Is(err, io.EOF) {
				sendError(s.out, err)
			}
			return
		}
		now := time.Now()
		if len(changes) > 0 {
			s.rd.now = now
		}
		for _, change := range changes {
			s.out.send(func(dst []byte) []byte { return s.appendShared(dst, change) })
		}
		// Changes that were held back are older than some that have been sent, and are no place to resume from.
		if len(changes) > 0 && changes[len(changes)-1].Version < reached {
			s.sendBookmark(version, false)
		}
		reached = version
		if now.Before(due) {
			continue
		}
		// The last bookmark lets a client resume a quiet watch from the present.
		if s.sendBookmark(version, false); !now.Before(end) {
			return
		}
		due = now.Add(min(bookmarkInterval, end.Sub(now)))
		tick.Reset(time.Until(due))
	}
}

func (s *watchSession) appendChange(dst []byte, change fleet.Change) []byte {
	dst = s.rd.appendSingle(appendEventStart(dst, change.Type), change.Entry, change.Version, !s.sentColumns)
	s.sentColumns = true
	return append(dst, eventEnd...)
}

// appendShared is appendChange, done once for all the watchers of a change. Rows are not shared, since each
// depends on its watch's columns, and large objects are shared by the renderer.
func (s *watchSession) appendShared(dst []byte, change fleet.Change) []byte {
	if s.format.form == tableRow || isLarge(change.Entry) {
		return s.appendChange(dst, change)
	}
	key := eventKey{change, s.format, s.rd.qualifies(change.Entry)}
	return s.memo.append(dst, key, func(dst []byte) []byte { return s.appendChange(dst, change) })
}

func (s *watchSession) sendBookmark(version int64, endsInitialEvents bool) bool {
	return !s.AllowWatchBookmarks || version == 0 || s.out.send(func(dst []byte) []byte {
		return append(s.rd.appendBookmark(appendEventStart(dst, watch.Bookmark), version, endsInitialEvents), eventEnd...)
	})
}

const eventEnd = "}\n"

func appendEventStart(dst []byte, kind watch.EventType) []byte {
	return append(append(append(dst, `{"type":"`...), kind...), `","object":`...)
}

func sendError(out eventSink, err error) {
	status, _ := json.Marshal(statusOf(err)) // a Status always encodes
	out.send(func(dst []byte) []byte {
		return append(append(appendEventStart(dst, watch.Error), status...), eventEnd...)
	})
}
