// Package tlsbatch joins the TLS records of a long reply into few system calls. crypto/tls writes each record of 16 KiB
// by itself, and waking the client for each costs more than making the reply.
package tlsbatch

import (
	"net"
	"sync"
	"time"
)

const (
	// A write longer than this is a full record, so more is likely to follow at once. A shorter one is never held.
	fullRecord = 16 << 10
	// maxHeld bounds what one connection holds back.
	maxHeld = 192 << 10
	// maxDelay bounds how long it does so, for the write that happens to end with a full record.
	maxDelay = time.Millisecond
)

var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, maxHeld)) }}

// Listener accepts connections for a TLS server. TLS ends one with a short record, so nothing held is lost.
type Listener struct{ net.Listener }

// Accept returns the next connection.
func (l Listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return Wrap(accepted), nil
}

// Wrap is for a connection that a TLS server gets by other means.
func Wrap(c net.Conn) net.Conn { return &conn{Conn: c} }

type conn struct {
	net.Conn

	mu    sync.Mutex
	held  *[]byte // nil between long replies, so that an idle watch has no buffer
	timer *time.Timer
	err   error
}

func (c *conn) Write(record []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	full := len(record) > fullRecord
	switch {
	case c.err != nil:
		return 0, c.err
	case c.held == nil && !full:
		return c.Conn.Write(record)
	case c.held == nil:
		c.held, c.timer = buffers.Get().(*[]byte), time.AfterFunc(maxDelay, c.expire)
	}
	*c.held = append(*c.held, record...)
	if !full || len(*c.held)+len(record) > maxHeld {
		if c.release(); c.err != nil {
			return 0, c.err
		}
	}
	return len(record), nil
}

func (c *conn) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held != nil {
		c.release()
	}
}

func (c *conn) release() {
	c.timer.Stop()
	_, c.err = c.Conn.Write(*c.held)
	*c.held = (*c.held)[:0]
	buffers.Put(c.held)
	c.held = nil
}
