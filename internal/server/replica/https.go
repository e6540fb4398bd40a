package replica

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/http2"

	"fleetlens.io/fleetlens/internal/server/h2conn"
)

// streamGrace lets a stream that was opened just before a drain begin, so that it ends cleanly and not in an error.
const streamGrace = time.Second

type connKey struct{}

// ServeHTTPS serves on a listener from Share, until that is closed. When a connection is wound up, because this
// replica or the one that carries it is stopping, its client is sent elsewhere, its requests are finished, and
// those for which isStream is true are ended.
func ServeHTTPS(shared net.Listener, server *http.Server, h2 *http2.Server, isStream func(*http.Request) bool) error {
	// An idle HTTP/1 connection can be told nothing. Left open, it would bring requests to a leader that has resigned.
	defer context.AfterFunc(shared.(*listener).replica.closing, func() { server.SetKeepAlivesEnabled(false) })()
	connOf := func(c net.Conn) *conn { return c.(*tls.Conn).NetConn().(*conn) }
	ownContext := server.ConnContext
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if ownContext != nil {
			ctx = ownContext(ctx, c)
		}
		return context.WithValue(ctx, connKey{}, connOf(c))
	}
	server.Handler = trackRequests(server.Handler, isStream)
	if err := http2.ConfigureServer(&http.Server{}, h2); err != nil {
		return err
	}
	server.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		http2.NextProtoTLS: h2conn.Serve(h2, func(secured *tls.Conn) context.Context { return connOf(secured).dismissed }),
	}
	return server.Serve(tls.NewListener(shared, server.TLSConfig))
}

func trackRequests(next http.Handler, isStream func(*http.Request) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		c := req.Context().Value(connKey{}).(*conn)
		// To be unready moves no open connection, and the aggregator would keep its own for ever.
		if c.term.lapsed() || req.ProtoMajor == 1 && c.term.replica.stopping.Load() {
			c.dismiss()
		}
		if req.ProtoMajor == 1 && c.dismissed.Err() != nil && req.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close")
		}
		if isStream(req) {
			ctx, cancel := context.WithCancel(req.Context())
			defer cancel()
			defer context.AfterFunc(c.draining, func() { time.AfterFunc(streamGrace, cancel) })()
			next.ServeHTTP(w, req.WithContext(ctx))
			return
		}
		c.requests.Add(1)
		defer c.requests.Add(-1)
		c.term.replica.requests.Add(1)
		defer c.term.replica.requests.Add(-1)
		next.ServeHTTP(w, req)
	})
}
