// Package h2conn adjusts the HTTP/2 connections of the secure port for the host's aggregator, which sends the requests
// of all users over one of them.
//
// The aggregator accepts 4 MiB of each reply that its client has not read, and 1 GiB of all together. So 256 replies
// that nobody reads stop everyone's, and stay in the host's memory even after they have ended or been reset. Here each
// reply gets a smaller window, and a connection that holds too much all the same is replaced while it still works.
package h2conn

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http2"
)

const (
	// goWindow is what Go's client announces for each stream. It acknowledges each 4 KiB that it has read, so it works
	// with any smaller window. Other clients may wait until half of theirs is used, and must be left alone.
	goWindow     = 4 << 20
	streamWindow = 256 << 10
	// maxUnread leaves room, in the aggregator's 1 GiB, for the windows of 3,000 streams that are still open.
	maxUnread = 256 << 20
	// maxSettings bounds a SETTINGS frame that is looked into.
	maxSettings = 1 << 10
)

// Serve returns a function for http.Server's TLSNextProto. dismissal, if set, returns a context that ends when a
// connection's client is to take its next requests elsewhere.
func Serve(h2 *http2.Server, dismissal func(*tls.Conn) context.Context) func(*http.Server, *tls.Conn, http.Handler) {
	return func(server *http.Server, secured *tls.Conn, handler http.Handler) {
		c := &conn{Conn: secured, out: frameWriter{out: secured}}
		c.in = frameReader{
			in: secured, left: len(http2.ClientPreface), out: &c.out,
			narrow: strings.HasSuffix(secured.ConnectionState().ServerName, ".svc"), // how the aggregator names a Service
		}
		if dismissal != nil {
			defer context.AfterFunc(dismissal(secured), c.out.goAway)()
		}
		ctx := handler.(interface{ BaseContext() context.Context }).BaseContext() // how net/http hands it to HTTP/2
		h2.ServeConn(c, &http2.ServeConnOpts{Context: ctx, BaseConfig: server, Handler: handler})
	}
}

type conn struct {
	*tls.Conn
	in     frameReader
	out    frameWriter
	retire sync.Once
}

func (c *conn) Read(p []byte) (int, error) { return c.in.Read(p) }

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	if c.out.unread.Load() > maxUnread {
		c.retire.Do(c.out.goAway)
	}
	return n, err
}

// frameReader passes on a client's HTTP/2 frames. It notes what the client has read, and may narrow its streams' window.
type frameReader struct {
	in     io.Reader
	out    *frameWriter
	narrow bool

	// pending has been read and is yet to be passed on. left is how much follows it before the next frame.
	pending []byte
	left    int
	room    [frameHeaderLength + maxSettings]byte
}

func (r *frameReader) Read(p []byte) (int, error) {
	if len(r.pending) == 0 && r.left == 0 {
		if err := r.nextFrame(); err != nil {
			return 0, err
		}
	}
	if len(r.pending) > 0 {
		n := copy(p, r.pending)
		r.pending = r.pending[n:]
		return n, nil
	}
	n, err := r.in.Read(p[:min(len(p), r.left)])
	r.left -= n
	return n, err
}

func (r *frameReader) nextFrame() error {
	header := r.room[:frameHeaderLength]
	if _, err := io.ReadFull(r.in, header); err != nil {
		return err
	}
	kind, length, stream := http2.FrameType(header[3]), payloadLength(header), binary.BigEndian.Uint32(header[5:])
	isUpdate := kind == http2.FrameWindowUpdate && length == 4 && stream == 0
	if !isUpdate && (kind != http2.FrameSettings || length > maxSettings || !r.narrow) {
		r.pending, r.left = header, length
		return nil
	}
	payload := r.room[frameHeaderLength:][:length]
	if _, err := io.ReadFull(r.in, payload); err != nil {
		return err
	}
	r.pending = r.room[:frameHeaderLength+length]
	if isUpdate { // the first one opens the window, and acknowledges nothing
		r.out.unread.Add(-min(int64(binary.BigEndian.Uint32(payload)), r.out.unread.Load()))
		return nil
	}
	for setting := range slices.Chunk(payload, 6) {
		if len(setting) == 6 && http2.SettingID(binary.BigEndian.Uint16(setting)) == http2.SettingInitialWindowSize &&
			binary.BigEndian.Uint32(setting[2:]) == goWindow {
			binary.BigEndian.PutUint32(setting[2:], streamWindow)
		}
	}
	return nil
}
