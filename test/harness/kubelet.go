package harness

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Kubelet stands in for the kubelets of all of a member's nodes. The member's kube-apiserver calls it for logs,
// exec, attach, port-forward and proxy.
type Kubelet struct {
	cluster *Cluster
	address string
	// ctx ends when the fleet closes, and with it every command and stream.
	ctx context.Context

	mu        sync.Mutex
	sandboxes map[types.NamespacedName]*sandbox
	podIPs    map[netip.Addr]*sandbox
	lastPodIP netip.Addr
	nodeIP    netip.Addr
	autoStart map[string]bool

	watchMu   sync.Mutex
	stopWatch func()
}

func newKubelet(c *Cluster) (*Kubelet, error) {
	ctx, cancel := context.WithCancel(context.Background())
	k := &Kubelet{
		cluster:   c,
		ctx:       ctx,
		sandboxes: map[types.NamespacedName]*sandbox{},
		podIPs:    map[netip.Addr]*sandbox{},
		lastPodIP: netip.MustParsePrefix(podRange).Addr(),
		nodeIP:    netip.MustParsePrefix(nodeRange).Addr(),
		autoStart: map[string]bool{},
	}
	c.fleet.onClose(func() {
		k.stopWatching()
		cancel()
	})

	if err := os.Mkdir(k.binDir(), 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(k.binDir(), "hostname"), []byte("#!/bin/sh\necho \"$HOSTNAME\"\n"), 0o700); err != nil {
		return nil, err
	}

	// It runs commands on this machine, so only the kube-apiserver gets a certificate that it accepts.
	ca := NewAuthority(c.Name + "-kubelet")
	client := ca.Client("kube-apiserver")
	if err := c.addFileFlags(map[string][]byte{"kubelet-client-certificate": client.Cert, "kubelet-client-key": client.Key}); err != nil {
		return nil, err
	}
	server, addr, err := serveLoopback(&tls.Config{
		Certificates: []tls.Certificate{ca.Serving().TLS()},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    ca.Pool(),
	}, k.handler())
	if err != nil {
		return nil, err
	}
	k.address = addr
	context.AfterFunc(ctx, func() { server.Close() })
	return k, k.serveNetwork()
}

// binDir comes first in the PATH of commands.
func (k *Kubelet) binDir() string {
	return filepath.Join(k.cluster.dir, "bin")
}

func (k *Kubelet) handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*sandbox, http.ResponseWriter, *http.Request){
		"/containerLogs/{namespace}/{pod}/{container}": (*sandbox).serveLogs,
		"/exec/{namespace}/{pod}/{container}":          (*sandbox).serveExec,
		"/attach/{namespace}/{pod}/{container}":        (*sandbox).serveAttach,
		"/portForward/{namespace}/{pod}":               (*sandbox).servePortForward,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			handle(k.sandbox(r.PathValue("namespace"), r.PathValue("pod")), w, r)
		})
	}
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	mux.Handle("/", describeRequests(Reply{Member: k.cluster.Name}))
	return mux
}

// sandbox is what a pod has on its node: logs, a folder and ports.
type sandbox struct {
	kubelet *Kubelet
	name    types.NamespacedName
	// ctx ends with the pod.
	ctx    context.Context
	cancel context.CancelFunc
	dir    func() (string, error)

	uid types.UID  // guarded by kubelet.mu
	ip  netip.Addr // guarded by kubelet.mu

	mu    sync.Mutex
	logs  map[string]*Log
	ports map[int]net.Listener
}

// sandbox makes a pod's sandbox on first use, so that any pod on a harness node answers, however it was made.
func (k *Kubelet) sandbox(namespace, pod string) *sandbox {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.sandboxLocked(types.NamespacedName{Namespace: namespace, Name: pod})
}

func (k *Kubelet) sandboxLocked(name types.NamespacedName) *sandbox {
	s := k.sandboxes[name]
	if s == nil {
		s = &sandbox{kubelet: k, name: name, logs: map[string]*Log{}, ports: map[int]net.Listener{}}
		s.ctx, s.cancel = context.WithCancel(k.ctx)
		s.dir = sync.OnceValues(func() (string, error) { return k.cluster.fleet.tempDir("pods") })
		k.sandboxes[name] = s
	}
	return s
}

// admit gives a pod its address, and a new sandbox if the one of that name was an earlier pod's.
func (k *Kubelet) admit(name types.NamespacedName, uid types.UID) netip.Addr {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := k.sandboxLocked(name)
	if s.uid != "" && s.uid != uid {
		k.removeLocked(s)
		s = k.sandboxLocked(name)
	}
	if s.uid == "" {
		k.lastPodIP = k.lastPodIP.Next()
		s.uid, s.ip = uid, k.lastPodIP
		k.podIPs[s.ip] = s
	}
	return s.ip
}

// evict ends a deleted pod's commands and streams.
func (k *Kubelet) evict(name types.NamespacedName, uid types.UID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if s := k.sandboxes[name]; s != nil && (s.uid == uid || s.uid == "") {
		k.removeLocked(s)
	}
}

func (k *Kubelet) removeLocked(s *sandbox) {
	s.cancel()
	delete(k.sandboxes, s.name)
	delete(k.podIPs, s.ip)
}

// bound returns a context that also ends with the pod.
func (s *sandbox) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
