package proxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
)

const (
	// chunkBytes is how much of a reply is sent at once. As in kube-apiserver, only a longer one is compressed.
	chunkBytes = 128 << 10
	// stallTimeout is how long a client may leave one chunk unread before it is cut off.
	stallTimeout = 30 * time.Second
)

var (
	chunkBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, chunkBytes+32<<10)) }}
	// eventBuffers hold one usual event. All the watchers of a change have a buffer at the same moment.
	eventBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, 16<<10)) }}
	compressors  = sync.Pool{New: func() any {
		w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
		return w
	}}
)

// output streams a reply. Its user appends to buffer, and calls spill after each item, which sends the buffer once it
// holds a chunk. A watch calls flush to send what there is. finish must come last.
type output struct {
	buffer []byte

	w       http.ResponseWriter
	code    int
	mayGzip bool
	// pooled is the buffer as lender, its pool, lent it. Both are nil while a watch is idle.
	pooled *[]byte
	lender *sync.Pool
	// to is w or gzip, and nil until the header has been sent.
	to    io.Writer
	gzip  *gzip.Writer
	guard stallGuard
	// A turn lasts from when a buffer is borrowed until it has been sent.
	takeTurn func() (end func())
	endTurn  func()
	// A goroutine writes the previous chunk, and owns err until sending is done. gone caches err != nil for use before then.
	sending sync.WaitGroup
	err     error
	gone    bool
}

func (r *request) newOutput(w http.ResponseWriter, code int, contentType string) *output {
	o := r.newStream(w, code, contentType)
	o.mayGzip = acceptsGzip(r.Header.Get("Accept-Encoding")) && (r.caller == nil || !r.caller.IsPersonal()) // whose client is on this machine
	o.borrow(&chunkBuffers)
	return o
}

// newStream returns an output that is never compressed, and has no buffer yet.
func (r *request) newStream(w http.ResponseWriter, code int, contentType string) *output {
	r.code = code
	w.Header().Set("Content-Type", contentType)
	return &output{w: w, code: code, guard: stallGuard{w: w}, takeTurn: func() func() { return r.lane.take(r.Context().Done()) }, endTurn: func() {}}
}

func acceptsGzip(header string) bool {
	for encoding := range strings.SplitSeq(header, ",") {
		if strings.TrimSpace(encoding) == "gzip" {
			return true
		}
	}
	return false
}

// borrow moves what is still to be sent to a buffer from a pool.
func (o *output) borrow(from *sync.Pool) {
	if o.lender == nil {
		o.endTurn = o.takeTurn()
	}
	if o.lender != from {
		pooled := from.Get().(*[]byte)
		buffer := append((*pooled)[:0], o.buffer...)
		o.giveBack()
		o.lender, o.pooled, o.buffer = from, pooled, buffer
	}
}

// giveBack returns the buffer as it was lent, so that one that a large object made grow is not kept.
func (o *output) giveBack() {
	if o.pooled != nil {
		o.lender.Put(o.pooled)
		o.lender, o.pooled, o.buffer = nil, nil, nil
	}
}

// spill sends the buffer if it is full. It reports whether the client is still there.
func (o *output) spill() bool {
	if len(o.buffer) < chunkBytes {
		return !o.gone
	}
	// The next chunk is made while this one is compressed, encrypted and sent.
	o.prepare(true)
	chunk, pooled, lender, endTurn := o.buffer, o.pooled, o.lender, o.endTurn
	o.sending.Go(func() {
		o.write(chunk, false)
		endTurn()
		lender.Put(pooled)
	})
	o.lender, o.pooled, o.buffer = nil, nil, nil
	o.borrow(&chunkBuffers)
	return !o.gone
}

// splice sends the buffer, whose latest state is dst, and then a text that it does not copy. It returns the emptied buffer.
func (o *output) splice(dst, text []byte) []byte {
	o.prepare(true)
	o.write(dst, false)
	for chunk := range slices.Chunk(text, chunkBytes) {
		o.write(chunk, false)
		o.endTurn()
		o.endTurn = o.takeTurn()
	}
	o.gone = o.err != nil
	return dst[:0]
}

// flush sends all there is, and gives up the buffer until the next borrow: most watches are idle most of the time.
func (o *output) flush() bool {
	o.prepare(false)
	o.write(o.buffer, true)
	o.endTurn()
	o.giveBack()
	return o.err == nil
}

// prepare sends the header, or waits for the chunk before. long says that the reply is worth compressing.
func (o *output) prepare(long bool) {
	o.sending.Wait()
	o.gone = o.err != nil
	if o.to != nil {
		return
	}
	o.to = o.w
	if o.mayGzip && long {
		o.w.Header().Set("Content-Encoding", "gzip")
		o.w.Header().Add("Vary", "Accept-Encoding")
		o.gzip = compressors.Get().(*gzip.Writer)
		o.gzip.Reset(o.w)
		o.to = o.gzip
	}
	o.w.WriteHeader(o.code)
}

func (o *output) write(chunk []byte, flush bool) {
	o.guard.arm()
	defer o.guard.disarm()
	if o.err == nil && len(chunk) > 0 {
		_, o.err = o.to.Write(chunk)
	}
	if o.err == nil && flush {
		o.err = http.NewResponseController(o.w).Flush()
	}
}

// finish ends the reply.
func (o *output) finish() {
	defer o.endTurn()
	o.prepare(len(o.buffer) >= chunkBytes)
	o.write(o.buffer, false)
	if o.gzip != nil {
		o.guard.arm()
		_ = o.gzip.Close()
		o.guard.disarm()
		o.gzip.Reset(nil)
		compressors.Put(o.gzip)
	}
	o.giveBack()
}

// stallGuard breaks a write that a client does not take. Setting a deadline for each write would do the same, but
// on HTTP/2 costs a message to the connection's goroutine.
type stallGuard struct {
	w     http.ResponseWriter
	timer *time.Timer

	mu    sync.Mutex // a deadline must not be set once the handler has returned
	armed bool
}

func (g *stallGuard) arm() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.armed = true
	if g.timer != nil {
		g.timer.Reset(stallTimeout)
		return
	}
	g.timer = time.AfterFunc(stallTimeout, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.armed {
			_ = http.NewResponseController(g.w).SetWriteDeadline(time.Now().Add(-time.Second))
		}
	})
}

func (g *stallGuard) disarm() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.armed = false
	g.timer.Stop()
}

// appendIndented appends JSON, indented if the request asks for that.
func (r *request) appendIndented(dst, text []byte) []byte {
	out := bytes.NewBuffer(dst)
	if !r.flag("pretty") || json.Indent(out, text, "", "  ") != nil {
		return append(append(dst, text...), '\n')
	}
	return append(out.Bytes(), '\n')
}
