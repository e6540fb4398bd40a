package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"regexp"

	"golang.org/x/net/http2"
	"k8s.io/apimachinery/pkg/runtime"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"

	"fleetlens.io/fleetlens/internal/server/replica"
)

var (
	// ownPaths are about one process, and are all that its health port serves.
	ownPaths = regexp.MustCompile(`^/(readyz|livez|healthz|metrics|debug)(/|$)`)
	// oldWatchPaths are the deprecated way to ask for a watch.
	oldWatchPaths = regexp.MustCompile(`^(/apis/[^/]+/[^/]+/proxying/[^/]+/proxy)?/(api|apis/[^/]+)/[^/]+/watch/`)
)

// replication is a replica, and the connections to the secure port that it is to answer itself.
type replication struct {
	replica *replica.Replica
	secure  net.Listener
}

// share returns how to run an HTTPS server on a further port, whose connections must reach the leader.
func (r *replication) share(name string, listener net.Listener) func(*http.Server) error {
	if r == nil {
		return func(server *http.Server) error { return server.ServeTLS(listener, "", "") }
	}
	shared := r.replica.Share(name, listener)
	return func(server *http.Server) error {
		server.TLSConfig.NextProtos = []string{http2.NextProtoTLS, "http/1.1"}
		return replica.ServeHTTPS(shared, server, &http2.Server{IdleTimeout: server.IdleTimeout}, func(*http.Request) bool { return false })
	}
}

// elect returns a replica's own tasks, which run the leader's whenever it leads. The context that it returns ends
// after ctx, when the replica has handed over and its connections have ended.
func (r *replication) elect(ctx context.Context, server *genericserver.GenericAPIServer, leaderTasks []task) (context.Context, []task, error) {
	api, started := server.Handler.FullHandlerChain, make(chan struct{})
	server.Handler.FullHandlerChain = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !ownPaths.MatchString(req.URL.Path) {
			http.Error(w, "this is the health port: the API is at --secure-port", http.StatusNotFound)
			return
		}
		api.ServeHTTP(w, req)
	})
	secure, certificates := newSecureServer(server.SecureServingInfo, api)
	finished, finish := context.WithCancel(context.WithoutCancel(ctx))
	tasks := []task{
		func(working context.Context) { certificates.Run(1, working.Done()) },
		func(working context.Context) {
			defer context.AfterFunc(working, func() { _ = secure.Close() })()
			if err := replica.ServeHTTPS(r.secure, secure, newHTTP2Server(server.SecureServingInfo), isStream); working.Err() == nil {
				klog.FromContext(working).Error(err, "Cannot serve the secure port")
				finish()
			}
		},
		func(working context.Context) {
			defer finish()
			stopping, stop := context.WithCancel(working)
			defer stop()
			defer context.AfterFunc(ctx, stop)()
			select {
			case <-started:
				r.replica.Run(stopping, leaderTasks)
			case <-stopping.Done():
			}
		},
	}
	return finished, tasks, errors.Join(legacyregistry.CustomRegister(r.replica.Metrics()),
		server.AddPostStartHook("start-replica", func(genericserver.PostStartHookContext) error { close(started); return nil }))
}

// isStream reports whether a request has no end of its own, so that a stop must end it and not wait for it.
func isStream(req *http.Request) bool {
	isSet := func(name string) (set bool) {
		values := req.URL.Query()[name]
		_ = runtime.Convert_Slice_string_To_bool(&values, &set, nil) // it takes any text
		return set
	}
	return httpstream.IsUpgradeRequest(req) || req.Method == http.MethodGet && (isSet("watch") || isSet("follow") || oldWatchPaths.MatchString(req.URL.Path))
}
