package harness

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const loopback = "127.0.0.1"

func address(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

// ports hands out ports for servers that stop and start again. They lie below the ephemeral range, so that no
// outgoing connection takes one while its server is down.
type ports struct {
	mu sync.Mutex
	// claims has a UDP socket with the number of each TCP port that was handed out. While a server is down, the
	// claim keeps its port from this fleet and from the fleets of other processes.
	claims []net.PacketConn
}

func (p *ports) next() (int, error) {
	for range 100 {
		port := 12000 + rand.IntN(20000)
		claim, err := net.ListenPacket("udp", address(port))
		if err != nil {
			continue
		}
		if !free(port) {
			claim.Close()
			continue
		}
		p.mu.Lock()
		p.claims = append(p.claims, claim)
		p.mu.Unlock()
		return port, nil
	}
	return 0, errors.New("found no free port on loopback")
}

// release gives up every claim.
func (p *ports) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, claim := range p.claims {
		claim.Close()
	}
	p.claims = nil
}

// free binds without listening. A child that is being forked holds a copy of every socket for a moment, and a copy
// that listens would keep the port from its real user.
func free(port int) bool {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	syscall.CloseOnExec(fd)
	return syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// serve answers on a listener until the server is closed, with TLS if there is a config.
func serve(listener net.Listener, config *tls.Config, handler http.Handler) *http.Server {
	server := &http.Server{
		Handler:           handler,
		TLSConfig:         config,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // tests cut connections on purpose
	}
	go func() {
		if config != nil {
			_ = server.ServeTLS(listener, "", "")
		} else {
			_ = server.Serve(listener)
		}
	}()
	return server
}

// serveLoopback is serve on a new port. It returns the address too.
func serveLoopback(config *tls.Config, handler http.Handler) (*http.Server, string, error) {
	listener, err := net.Listen("tcp", address(0))
	if err != nil {
		return nil, "", err
	}
	return serve(listener, config, handler), listener.Addr().String(), nil
}

// splice copies both ways until the server has no more to say, then closes both.
func splice(client io.ReadWriteCloser, server net.Conn) {
	defer client.Close()
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		closeWrite(server)
	}()
	_, _ = io.Copy(client, server)
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		conn.Close()
	}
}

// tunnel answers HTTP CONNECT with a connection from dial.
func tunnel(dial func(target string) (net.Conn, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			http.Error(w, "only CONNECT is served", http.StatusMethodNotAllowed)
			return
		}
		server, err := dial(r.URL.Host)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		client, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			server.Close()
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		splice(struct {
			io.Reader
			io.WriteCloser
		}{buffered, client}, server)
	})
}

// get returns the body of a 200.
func get(ctx context.Context, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
