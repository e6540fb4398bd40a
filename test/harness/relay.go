package harness

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Relay passes TCP connections to a kube-apiserver, and fails on request in the ways that networks do.
type Relay struct {
	address, target   string
	requests, replies *valve

	mu          sync.Mutex
	listener    net.Listener // nil while stopped
	connections map[net.Conn]context.CancelFunc
}

func (f *Fleet) newRelay(target string) (*Relay, error) {
	port, err := f.ports.next()
	if err != nil {
		return nil, err
	}
	r := &Relay{
		address:     address(port),
		target:      target,
		requests:    newValve(),
		replies:     newValve(),
		connections: map[net.Conn]context.CancelFunc{},
	}
	f.onClose(r.Stop)
	return r, r.Heal()
}

// URL reaches the kube-apiserver through the relay.
func (r *Relay) URL() string {
	return "https://" + r.address
}

// Stop cuts every connection and refuses new ones.
func (r *Relay) Stop() {
	r.mu.Lock()
	if r.listener != nil {
		r.listener.Close()
		r.listener = nil
	}
	r.mu.Unlock()
	r.Cut()
}

// Freeze keeps connections open and accepts new ones, but lets nothing through. What was sent arrives after Heal,
// unless Cut comes first.
func (r *Relay) Freeze() {
	r.requests.set(forever)
	r.replies.set(forever)
}

// Delay makes every byte from the kube-apiserver late.
func (r *Relay) Delay(delay time.Duration) {
	r.requests.set(0)
	r.replies.set(delay)
}

// Cut closes the connections that are open now.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn, cancel := range r.connections {
		cancel()
		conn.Close()
	}
}

// Heal ends Stop, Freeze and Delay.
func (r *Relay) Heal() error {
	r.Delay(0)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listener != nil {
		return nil
	}
	// A child that was being forked during Stop holds the port for a moment.
	return Wait(context.Background(), 5*time.Second, func(context.Context) error {
		listener, err := net.Listen("tcp", r.address)
		if err == nil {
			r.listener = listener
			go r.accept(listener)
		}
		return err
	})
}

// Connections counts the connections that are open.
func (r *Relay) Connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.connections)
}

func (r *Relay) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go r.relay(listener, client)
	}
}

func (r *Relay) relay(from net.Listener, client net.Conn) {
	defer client.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	r.mu.Lock()
	if r.listener != from { // accepted just as Stop was called
		r.mu.Unlock()
		return
	}
	r.connections[client] = cancel
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.connections, client)
	}()

	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() {
		if err := r.requests.pass(ctx, server, client); errors.Is(err, io.EOF) {
			closeWrite(server)
		} else {
			cancel()
		}
	}()
	_ = r.replies.pass(ctx, client, server)
}
