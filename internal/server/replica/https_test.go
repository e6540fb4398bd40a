package replica

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
)

// serveLeader returns a leader's term, the URL at which it serves a handler, and a client for that.
func serveLeader(t *testing.T, overHTTP2 bool, handler func(http.ResponseWriter, *http.Request, *conn)) (*term, string, *http.Client) {
	issuer := httptest.NewUnstartedServer(nil)
	issuer.EnableHTTP2 = overHTTP2
	issuer.StartTLS()
	t.Cleanup(issuer.Close)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := newTestReplica()
	own := lead(t, r)
	own.renewed(maxReservation, time.Now().Add(time.Hour))
	l := r.Share("https", socket).(*listener)
	go l.run(t.Context())
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: issuer.TLS.Certificates, NextProtos: issuer.TLS.NextProtos},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			handler(w, req, req.Context().Value(connKey{}).(*conn))
		}),
	}
	t.Cleanup(func() { _ = server.Close() })
	go func() { _ = ServeHTTPS(l, server, &http2.Server{}, func(*http.Request) bool { return false }) }()
	return own, "https://" + socket.Addr().String(), issuer.Client()
}

// connectionOf returns a leader's term, and a function that makes a request and says which connection it took.
func connectionOf(t *testing.T, overHTTP2 bool) (*term, func() *conn) {
	taken := make(chan *conn, 1)
	own, url, client := serveLeader(t, overHTTP2, func(_ http.ResponseWriter, _ *http.Request, c *conn) { taken <- c })
	return own, func() *conn {
		resp, err := client.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		return <-taken
	}
}

func eventually(t *testing.T, complaint string, done func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
		t.Error(complaint)
	}
}

func TestALeaderWhoseLeaseHasLapsedSendsClientsElsewhere(t *testing.T) {
	for _, overHTTP2 := range []bool{true, false} {
		own, request := connectionOf(t, overHTTP2)
		first := request()
		if own.failedToRenew(io.EOF); request() != first || first.dismissed.Err() != nil {
			t.Error("one failed renewal costs a connection")
		}
		own.standing.Store(&standing{reserved: maxReservation, watchful: time.Now().Add(time.Hour), cutOff: true})
		eventually(t, "the client keeps its connection", func() bool { return request() != first })
		if first.draining.Err() != nil {
			t.Error("the connection's streams are ended")
		}
	}
}

func TestNoHTTP1ConnectionOutlastsTheLeadership(t *testing.T) {
	own, request := connectionOf(t, false)
	idle := request()
	own.replica.close()
	eventually(t, "an idle connection stays open", func() bool { return idle.open.Err() != nil })

	own, request = connectionOf(t, false)
	own.replica.stopping.Store(true)
	if first := request(); request() == first {
		t.Error("a busy connection is kept while the replica stops")
	}
}

// Like the aggregator, these clients share a connection, and cannot send a body twice.
func TestWindingConnectionsUpRefusesNoRequestThatWasSent(t *testing.T) {
	var mu sync.Mutex
	served := map[*conn]int{}
	_, url, client := serveLeader(t, true, func(w http.ResponseWriter, req *http.Request, c *conn) {
		mu.Lock()
		if served[c]++; served[c] == 20 {
			c.drain()
		}
		mu.Unlock()
		_, _ = io.Copy(w, req.Body)
	})

	var clients errgroup.Group
	for range 8 {
		clients.Go(func() error {
			for range 30 {
				var sent atomic.Bool
				ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, io.MultiReader(strings.NewReader("write")))
				resp, err := client.Do(req)
				if err != nil && sent.Load() {
					return err
				} else if err != nil {
					t.Log("the client dropped a request before it sent it:", err)
					continue
				}
				body, err := io.ReadAll(resp.Body)
				if _ = resp.Body.Close(); string(body) != "write" {
					return fmt.Errorf("the reply is %q: %w", body, err)
				}
			}
			return nil
		})
	}
	if err := clients.Wait(); err != nil {
		t.Error(err)
	}
	mu.Lock()
	defer mu.Unlock()
	if len(served) < 2 {
		t.Errorf("the requests took %d connections", len(served))
	}
}
