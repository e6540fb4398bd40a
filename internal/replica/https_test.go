package replica

import (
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

	"golang.org/x/net/http2"
	"golang.org/x/sync/errgroup"
)

// Like the aggregator, these clients share a connection, and cannot send a body twice.
func TestWindingConnectionsUpRefusesNoRequestThatWasSent(t *testing.T) {
	issuer := httptest.NewUnstartedServer(nil)
	issuer.EnableHTTP2 = true
	issuer.StartTLS()
	defer issuer.Close()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := newTestReplica()
	lead(t, r).handOver() // so that it needs no renewal, however slow the machine
	l := r.Share("https", socket).(*listener)
	go l.run(t.Context())

	var mu sync.Mutex
	served := map[*conn]int{}
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: issuer.TLS.Certificates, NextProtos: []string{http2.NextProtoTLS}},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			c := req.Context().Value(connKey{}).(*conn)
			mu.Lock()
			if served[c]++; served[c] == 20 {
				c.drain()
			}
			mu.Unlock()
			_, _ = io.Copy(w, req.Body)
		}),
	}
	defer server.Close()
	go func() { _ = ServeHTTPS(l, server, &http2.Server{}, func(*http.Request) bool { return false }) }()

	var clients errgroup.Group
	for range 8 {
		clients.Go(func() error {
			for range 30 {
				var sent atomic.Bool
				ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+socket.Addr().String(), io.MultiReader(strings.NewReader("write")))
				resp, err := issuer.Client().Do(req)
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
