package proxy

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/websocket"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// eventSink is a watch's way to its client. Its methods report whether the client is still there.
type eventSink interface {
	// send sends, or queues, the one event that write appends.
	send(write func(dst []byte) []byte) bool
	flush() bool
}

// serveEvents starts a watch's reply, over a WebSocket if the client asks for one, and calls run with it.
func (r *request) serveEvents(w http.ResponseWriter, run func(context.Context, eventSink)) {
	if !wsstream.IsWebSocketRequest(r.Request) {
		out := r.newStream(w, http.StatusOK, runtime.ContentTypeJSON)
		defer out.finish()
		run(r.Context(), chunkedSink{out})
		return
	}
	r.code = http.StatusSwitchingProtocols
	websocket.Handler(func(conn *websocket.Conn) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		go func() { // ends when the handler returns and the connection is closed
			defer cancel()
			_, _ = io.Copy(io.Discard, conn)
		}()
		run(ctx, &socketSink{conn: conn})
	}).ServeHTTP(w, r.Request)
}

type chunkedSink struct{ *output }

func (s chunkedSink) send(write func([]byte) []byte) bool {
	if s.lender == nil {
		s.borrow(&eventBuffers)
	} else {
		s.borrow(&chunkBuffers)
	}
	s.buffer = write(s.buffer)
	return s.spill()
}

type socketSink struct {
	conn *websocket.Conn
	err  error
}

func (s *socketSink) send(write func([]byte) []byte) bool {
	if s.err == nil {
		_ = s.conn.SetWriteDeadline(time.Now().Add(stallTimeout))
		s.err = websocket.Message.Send(s.conn, rawjson.View(write(nil)))
	}
	return s.err == nil
}

func (s *socketSink) flush() bool { return s.err == nil }

// maxMemoBytes keeps large objects out of the memo, which bounds it at 8 MiB.
const maxMemoBytes = 32 << 10

// eventMemo holds the latest events as they were sent, for the other watchers that are about to send them too.
type eventMemo [256]atomic.Pointer[encodedEvent]

type eventKey struct {
	fleet.Change
	format    format
	qualified bool
}

type encodedEvent struct {
	key  eventKey
	text []byte
}

func (m *eventMemo) append(dst []byte, key eventKey, encode func([]byte) []byte) []byte {
	index := uint64(key.Version)*4 + uint64(key.format.form)*2
	if key.qualified {
		index++
	}
	slot := &m[index%uint64(len(m))]
	if known := slot.Load(); known != nil && known.key == key {
		return append(dst, known.text...)
	}
	start := len(dst)
	if dst = encode(dst); len(dst)-start <= maxMemoBytes {
		slot.Store(&encodedEvent{key, bytes.Clone(dst[start:])})
	}
	return dst
}
