package h2conn

import (
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"
)

const (
	frameHeaderLength = 9
	// GoAwayPause is how long replies are held back before a GOAWAY. Go's client drops a body that it is just about
	// to send when one arrives, and a client that is waiting for a reply is not about to send any.
	GoAwayPause = 100 * time.Millisecond
)

// frameWriter passes on a server's HTTP/2 frames, and can put a GOAWAY between two of them.
//
// Go's own GOAWAY names the last stream that the server has seen, and so refuses the requests that are on their way.
// The host's aggregator cannot send a body twice, and answers those with a 503 that client-go does not retry. This
// one names the highest stream there can be: the client opens no more, and all that it has opened are served.
type frameWriter struct {
	out io.Writer
	// unread counts the bytes of DATA frames that are sent. The reading side takes off what the client has read.
	unread atomic.Int64

	mu sync.Mutex
	// header is as much of the current frame's header as has been written, and left is what its payload lacks.
	header []byte
	left   int
	// between is set when another frame may come next: after the server's first, and not within a block of headers.
	between      bool
	wanted, sent bool
}

func (w *frameWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.follow(p) // first, so that data is counted before the client can acknowledge it
	n, err := w.out.Write(p)
	w.sendIfDue()
	return n, err
}

func (w *frameWriter) follow(p []byte) {
	for len(p) > 0 {
		w.between = false
		var n int
		if len(w.header) < frameHeaderLength {
			n = min(len(p), frameHeaderLength-len(w.header))
			w.header = append(w.header, p[:n]...)
			if len(w.header) < frameHeaderLength {
				return
			}
			w.left = payloadLength(w.header)
			if http2.FrameType(w.header[3]) == http2.FrameData {
				w.unread.Add(int64(w.left))
			}
		} else {
			n = min(len(p), w.left)
			w.left -= n
		}
		if p = p[n:]; w.left == 0 {
			kind, flags := http2.FrameType(w.header[3]), http2.Flags(w.header[4])
			inHeaders := kind == http2.FrameHeaders || kind == http2.FrameContinuation || kind == http2.FramePushPromise
			w.between, w.header = !inHeaders || flags.Has(http2.FlagHeadersEndHeaders), w.header[:0]
			w.sent = w.sent || kind == http2.FrameGoAway // a second one must not name a higher stream
		}
	}
}

func payloadLength(header []byte) int { return int(header[0])<<16 | int(header[1])<<8 | int(header[2]) }

func (w *frameWriter) goAway() {
	w.mu.Lock()
	defer w.mu.Unlock()
	time.Sleep(GoAwayPause)
	w.wanted = true
	w.sendIfDue()
}

func (w *frameWriter) sendIfDue() {
	if w.wanted && !w.sent && w.between {
		w.sent = true
		_ = http2.NewFramer(w.out, nil).WriteGoAway(math.MaxInt32, http2.ErrCodeNo, nil) // the server's next write fails too
	}
}
