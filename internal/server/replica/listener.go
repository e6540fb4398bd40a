package replica

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
)

const (
	// maxHold is how long a connection may take to say something, and to find a leader.
	maxHold = 30 * time.Second
	// redialDelay is the pause before a leader that has refused is tried again.
	redialDelay = 100 * time.Millisecond
)

// listener yields the connections that its replica is to answer, and passes the others on.
type listener struct {
	socket  net.Listener
	name    string
	replica *Replica
	served  chan net.Conn
	closed  context.Context
	close   context.CancelFunc
}

// Share makes a TCP listener one of those whose connections reach the leader, at its listener of the same name. It
// must be called before Run. The client must be the first to speak, and not with a zero byte, as in TLS.
func (r *Replica) Share(name string, socket net.Listener) net.Listener {
	l := &listener{socket: socket, name: name, replica: r, served: make(chan net.Conn)}
	l.closed, l.close = context.WithCancel(context.Background())
	r.listeners = append(r.listeners, l)
	return l
}

func (l *listener) Addr() net.Addr { return l.socket.Addr() }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.served:
		return c, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	_ = l.socket.Close() // a replica that is stopping has closed it already
	return nil
}

// run accepts connections until the replica leaves. Those that have found no leader when ctx ends are closed.
func (l *listener) run(ctx context.Context) {
	defer context.AfterFunc(l.replica.leaving, func() { _ = l.socket.Close() })()
	for {
		client, err := l.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot accept a connection", "listener", l.name)
			member.Pause(ctx, time.Second, nil)
			continue
		}
		l.replica.connections.Add(1)
		go func() {
			defer l.replica.connections.Add(-1)
			defer client.Close()
			if err := l.route(ctx, client); err != nil {
				klog.FromContext(ctx).V(2).Info("Dropped a connection", "listener", l.name, "from", client.RemoteAddr(), "cause", err)
			}
		}()
	}
}

// route returns when the connection has ended.
func (l *listener) route(ctx context.Context, client net.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, maxHold)
	defer cancel()
	first, greeting, err := readOpening(ctx, client)
	switch {
	case err != nil:
		return err
	case greeting.purpose == greetingDrain:
		if c, found := l.replica.passedHere.Load(greeting.token); found {
			c.(*conn).drain()
		}
		_, err := io.WriteString(client, greetingMagic)
		return err
	case greeting.purpose == greetingPass:
		return l.servePassed(ctx, client, greeting.token)
	}
	for r := l.replica; ctx.Err() == nil; {
		changed, v := r.changed.Changed(), r.view.Load()
		switch {
		case v.term != nil && v.term.silenced() == nil:
			l.serve(newConn(client, first, v.term))
			return nil
		case v.holder != "" && v.holder != r.identity:
			if err = l.pass(ctx, client, first, v); err == nil {
				return nil
			}
		}
		select {
		case <-changed:
		case <-time.After(redialDelay):
		case <-ctx.Done():
		}
	}
	return errors.Join(errors.New("there is no leader to answer it"), err)
}

// servePassed serves a follower's connection, or refuses it. It is never passed on, so there can be no loop
// between replicas that disagree on the leader.
func (l *listener) servePassed(ctx context.Context, follower net.Conn, token string) error {
	r := l.replica
	var t *term
	if !r.await(ctx, func() bool {
		t = r.view.Load().term
		return t == nil || t.silenced() == nil
	}) || t == nil {
		return errors.New("it was passed to a replica that does not lead")
	}
	c := newConn(follower, nil, t)
	defer c.Close()
	r.passedHere.Store(token, c)
	defer r.passedHere.CompareAndDelete(token, c)
	if _, err := io.WriteString(follower, greetingMagic); err != nil {
		return err
	}
	l.serve(c)
	return nil
}

func (l *listener) serve(c *conn) {
	defer c.Close()
	defer context.AfterFunc(l.replica.leaving, c.drain)()
	select {
	case l.served <- c:
		c.awaitEnd()
	case <-l.closed.Done():
	case <-c.open.Done():
	}
}
