package replica

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/server/tlsbatch"
)

// quietTime is how long a connection that is being wound up must have been silent before it is closed.
const quietTime = 2 * time.Second

// conn is a connection that the leader answers. It stands still while its term is silenced, and ends with it.
type conn struct {
	net.Conn
	term *term
	// first is what was read to tell a client from a follower.
	first []byte

	open  context.Context
	close context.CancelFunc
	// draining ends when the connection is to be wound up.
	draining context.Context
	drain    context.CancelFunc
	// dismissed ends when the client is to take its next requests elsewhere, which it does at the latest with draining.
	dismissed context.Context
	dismiss   context.CancelFunc

	requests atomic.Int64
	// used is the time of the last read or write, since the replica started.
	used atomic.Int64
}

func newConn(socket net.Conn, first []byte, t *term) *conn {
	c := &conn{Conn: tlsbatch.Wrap(socket), term: t, first: first}
	c.open, c.close = context.WithCancel(t.ctx)
	c.draining, c.drain = context.WithCancel(context.Background())
	c.dismissed, c.dismiss = context.WithCancel(c.draining)
	return c
}

// Read waits after it has read, since that is when a frozen process wakes: the client may have given the request up.
func (c *conn) Read(p []byte) (n int, err error) {
	if len(c.first) > 0 {
		n = copy(p, c.first)
		c.first = c.first[n:]
	} else {
		n, err = c.Conn.Read(p)
	}
	if n > 0 && !c.awaitTerm() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	if !c.awaitTerm() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.close()
	return c.Conn.Close()
}

func (c *conn) awaitTerm() bool {
	c.touch()
	return c.term.silenced() == nil || c.term.replica.await(c.open, func() bool { return c.term.silenced() == nil })
}

func (c *conn) touch() { c.used.Store(int64(time.Since(c.term.replica.started))) }

// awaitEnd returns when the connection or its term has ended, or it has been wound up.
func (c *conn) awaitEnd() {
	select {
	case <-c.open.Done():
	case <-c.draining.Done():
	}
	for c.touch(); member.Pause(c.open, quietTime/20, nil); {
		if c.requests.Load() > 0 {
			c.touch()
		} else if time.Since(c.term.replica.started)-time.Duration(c.used.Load()) > quietTime {
			return
		}
	}
}
