package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strconv"

	"k8s.io/cri-streaming/pkg/streaming/portforward"
)

// A kube-apiserver does not proxy to nodes and pods that have loopback addresses. So they get addresses from the
// range reserved for tests (RFC 2544), which are never dialled: as with Konnectivity, the kube-apiserver sends all
// traffic for its cluster to a Unix socket, where the harness maps them to its own loopback servers.
const (
	podRange  = "198.18.0.0/16"
	nodeRange = "198.19.0.0/16"

	egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: HTTPConnect
    transport: {uds: {udsName: %q}}
`
)

// EchoPort sends back what it is sent, in every pod. Every other port answers HTTP with a Reply.
const EchoPort = 7

// Reply is the JSON with which a pod or a node describes the HTTP request that reached it.
type Reply struct {
	Member string `json:"member"`
	// Pod and Port are empty in a node's reply.
	Pod    string      `json:"pod,omitempty"`
	Port   int         `json:"port,omitempty"`
	Method string      `json:"method"`
	URI    string      `json:"uri"`
	Header http.Header `json:"header"`
	Body   string      `json:"body,omitempty"`
}

func describeRequests(who Reply) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply := who
		reply.Method, reply.URI, reply.Header, reply.Body = r.Method, r.RequestURI, r.Header, string(body)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply)
	})
}

func (k *Kubelet) serveNetwork() error {
	socket := filepath.Join(k.cluster.dir, "net.sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := serve(listener, nil, tunnel(k.dial))
	context.AfterFunc(k.ctx, func() { server.Close() })
	return k.cluster.addFileFlags(map[string][]byte{"egress-selector-config-file": fmt.Appendf(nil, egressConfig, socket)})
}

// dial reaches a node, a pod, or a test's own webhook or aggregated API on loopback. Nothing else is reachable.
func (k *Kubelet) dial(target string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(target)
	if err != nil {
		return nil, err
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return nil, err
	}
	if host == "localhost" || host == loopback {
		return net.Dial("tcp", address(port))
	}
	ip, _ := netip.ParseAddr(host) // a name is in no range
	if netip.MustParsePrefix(nodeRange).Contains(ip) {
		return net.Dial("tcp", k.address)
	}
	k.mu.Lock()
	s := k.podIPs[ip]
	k.mu.Unlock()
	if s == nil {
		return nil, fmt.Errorf("%s has no node or pod at %s", k.cluster.Name, host)
	}
	return s.dial(port)
}

// dial connects to one of the pod's ports, and starts its server on first use.
func (s *sandbox) dial(port int) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ports[port] == nil {
		listener, err := net.Listen("tcp", address(0))
		if err != nil {
			return nil, err
		}
		s.ports[port] = listener
		var server io.Closer = listener
		if port == EchoPort {
			go echo(listener)
		} else {
			server = serve(listener, nil, describeRequests(Reply{Member: s.kubelet.cluster.Name, Pod: s.name.Name, Port: port}))
		}
		context.AfterFunc(s.ctx, func() { server.Close() })
	}
	return net.Dial("tcp", s.ports[port].Addr().String())
}

func echo(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}()
	}
}

func (s *sandbox) servePortForward(w http.ResponseWriter, r *http.Request) {
	options, err := portforward.NewV4Options(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	portforward.ServePortForward(w, r, s, s.name.Name, "", options, streamIdleTimeout, Timeout, portforward.SupportedProtocols)
}

// PortForward implements portforward.PortForwarder.
func (s *sandbox) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	conn, err := s.dial(int(port))
	if err != nil {
		return err
	}
	defer context.AfterFunc(s.ctx, func() { conn.Close() })()
	splice(stream, conn)
	return nil
}
