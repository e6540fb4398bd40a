// Package tunnel carries many streams over one connection through the host's kube-apiserver. Each stream has its own
// flow control, so one that nobody reads holds up no other.
package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/libp2p/go-yamux/v5"
	"k8s.io/client-go/rest"
	clientwebsocket "k8s.io/client-go/transport/websocket"
	"k8s.io/streaming/pkg/httpstream"
)

const (
	// A quiet tunnel is pinged after pingInterval, and ends if nothing comes back within pingTimeout.
	pingInterval, pingTimeout = 10 * time.Second, 15 * time.Second
	// openTimeout covers the wait of a connection that arrives while a leader is being replaced.
	openTimeout = 20 * time.Second
	// retireGrace is how long a retired tunnel goes on, for the requests that are in flight.
	retireGrace = 5 * time.Second

	// MaxStreams bounds the requests that are open through one tunnel, watches included.
	MaxStreams = 2048
	// maxWindow bounds what a stream that nobody reads leaves in memory.
	maxWindow = 1 << 20
	frameSize = 32 << 10
)

// Tunnel is one end of a connection. It is a net.Listener for the streams that the other end opens.
type Tunnel struct {
	socket  *socket
	session *yamux.Session
	// control carries nothing. Either end retires the tunnel by closing its half.
	control *yamux.Stream
	retired context.Context
	retire  context.CancelFunc
}

// Dial opens a member's tunnel through the host that config names, by HTTPS_PROXY if config names no proxy.
func Dial(ctx context.Context, config *rest.Config, kind Kind, member string) (*Tunnel, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	host, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(host.String(), "/")+kind.Path(member), nil)
	if err != nil {
		return nil, err
	}
	roundTripper, holder, err := clientwebsocket.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	conn, err := clientwebsocket.Negotiate(roundTripper, holder, req, subprotocol)
	if refusal, ok := errors.AsType[*httpstream.UpgradeFailureError](err); ok {
		return nil, refusal.Cause // a Status, if the host or the server gave one
	} else if err != nil {
		return nil, err
	}
	incoming := uint32(1)
	if kind == FromAgent {
		incoming += MaxStreams
	}
	return start(ctx, conn, yamux.Client, incoming, (*yamux.Session).AcceptStream)
}

// CheckRequest refuses a request that does not ask for a tunnel of this version.
func CheckRequest(req *http.Request) error {
	if !websocket.IsWebSocketUpgrade(req) || !slices.Contains(websocket.Subprotocols(req), subprotocol) {
		return fmt.Errorf("a tunnel is a WebSocket with the subprotocol %s: does a gateway before the host drop upgrades?", subprotocol)
	}
	return nil
}

// Upgrade makes a tunnel of a request that has passed CheckRequest. If it fails, the client has been answered.
func Upgrade(w http.ResponseWriter, req *http.Request, kind Kind) (*Tunnel, error) {
	upgrader := websocket.Upgrader{Subprotocols: []string{subprotocol}, WriteBufferSize: frameSize, HandshakeTimeout: openTimeout}
	conn, err := upgrader.Upgrade(w, req, nil)
	if err != nil {
		return nil, err
	}
	var incoming uint32 // an agent can ask nothing of the server
	if kind == Relay {
		incoming = MaxStreams
	}
	return start(req.Context(), conn, yamux.Server, incoming, func(s *yamux.Session) (*yamux.Stream, error) { return s.OpenStream(req.Context()) })
}

type newSession = func(net.Conn, *yamux.Config, func() (yamux.MemoryManager, error)) (*yamux.Session, error)

func start(ctx context.Context, conn *websocket.Conn, side newSession, incoming uint32, control func(*yamux.Session) (*yamux.Stream, error)) (_ *Tunnel, err error) {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout, config.LogOutput = pingInterval, pingTimeout, io.Discard
	config.MaxIncomingStreams, config.MaxStreamWindowSize, config.MaxMessageSize = incoming, maxWindow, frameSize
	t := &Tunnel{socket: &socket{Conn: conn}}
	if t.session, err = side(t.socket, config, nil); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	defer context.AfterFunc(ctx, func() { _ = t.Close() })()
	if t.control, err = control(t.session); err != nil {
		_ = t.Close()
		return nil, fmt.Errorf("the tunnel ended as it began: %w", err)
	}
	t.retired, t.retire = context.WithCancel(context.Background())
	go t.awaitRetirement()
	return t, nil
}

func (t *Tunnel) awaitRetirement() {
	go func() {
		_, _ = t.control.Read(make([]byte, 1)) // it returns when the other end retires the tunnel, or the tunnel ends
		t.retire()
	}()
	<-t.retired.Done()
	defer time.AfterFunc(retireGrace, func() { _ = t.Close() }).Stop()
	_ = t.control.CloseWrite() // it fails for a tunnel that has ended
	// A replica that is stopping closes a connection that is quiet, even with a slow write in flight through it.
	for ticks := time.Tick(time.Second / 2); ; {
		select {
		case <-ticks:
			_, _ = t.session.Ping() // the tunnel is closed in time whatever the answer
		case <-t.Closed():
			return
		}
	}
}

// Retire tells both ends to use another tunnel, and closes this one after retireGrace.
func (t *Tunnel) Retire() { t.retire() }

// Retired is closed once either end has retired the tunnel, or it has ended.
func (t *Tunnel) Retired() <-chan struct{} { return t.retired.Done() }

// IsRetired reports whether Retired is closed.
func (t *Tunnel) IsRetired() bool { return t.retired.Err() != nil || t.IsClosed() }

// Closed is closed when the tunnel has ended.
func (t *Tunnel) Closed() <-chan struct{} { return t.session.CloseChan() }

// IsClosed reports whether Closed is closed.
func (t *Tunnel) IsClosed() bool { return t.session.IsClosed() }

// Close ends the tunnel and all its streams.
func (t *Tunnel) Close() error { return t.session.Close() }

// Silence is how long the other end has sent nothing since a stream was opened. A live one acknowledges each at once.
func (t *Tunnel) Silence() time.Duration {
	if since := t.socket.awaiting.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// Streams counts those that are open.
func (t *Tunnel) Streams() int { return t.session.NumStreams() - 1 }

// Open opens a stream, without waiting for the other end.
func (t *Tunnel) Open(ctx context.Context) (net.Conn, error) {
	t.socket.awaiting.CompareAndSwap(nil, new(time.Now()))
	s, err := t.session.OpenStream(ctx)
	if err != nil {
		return nil, plainError(err)
	}
	return stream{s}, nil
}

// Accept waits for the other end to open a stream.
func (t *Tunnel) Accept() (net.Conn, error) {
	s, err := t.session.AcceptStream()
	if err != nil {
		return nil, net.ErrClosed
	}
	return stream{s}, nil
}

// Addr is the local address of the tunnel's connection.
func (t *Tunnel) Addr() net.Addr { return t.socket.LocalAddr() }
