package ui

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/ui/signin"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// drainTimeout is how long a dashboard that is stopping waits for requests other than WebSockets.
const drainTimeout = 10 * time.Second

// TeamOptions say where a team's dashboard is, and how people sign in to it.
type TeamOptions struct {
	// Host has the dashboard's own credentials. They keep the sessions, name the Scopes, and impersonate if that is on.
	Host *rest.Config
	// Scope, if set, is the only one that is offered, and the only one through which anything is written or streamed.
	Scope string
	// Address is listened on, without TLS. URL is the origin by which browsers reach it.
	Address string
	URL     *url.URL
	SignIn  signin.Options
	// SessionNamespace is the host's namespace for the sessions. It must hold nothing else.
	SessionNamespace string
	// ShutdownDelay is how long to go on serving after the context has ended.
	ShutdownDelay time.Duration
}

// team is the dashboard of people who sign in at a provider.
type team struct {
	TeamOptions
	sessions *signin.Sessions
	// own asks as the dashboard.
	own versioned.Interface
	// transport reaches the target, and is used only below a personTransport.
	transport http.RoundTripper
	target    *url.URL
}

// RunForTeam serves a team's dashboard until the context ends.
func RunForTeam(ctx context.Context, o TeamOptions) error {
	t, err := newTeam(o)
	if err != nil {
		return err
	}
	if err := t.sessions.Check(ctx); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.Address)
	if err != nil {
		return fmt.Errorf("the dashboard needs another --bind-address or --port: %w", err)
	}
	// Shutdown leaves WebSockets alone. They end with this context, and the page opens them again on another replica.
	serving, endRequests := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer endRequests()
	tasks.Go(func() { t.sessions.Run(serving) })

	server := &http.Server{
		Handler: t.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 15 * time.Minute, // longer than a proxy's
		BaseContext: func(net.Listener) context.Context { return serving },
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	klog.FromContext(ctx).Info("Serving the dashboard", "url", o.URL, "address", listener.Addr(), "redirectURI", o.URL.String()+callbackPath)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	time.Sleep(o.ShutdownDelay)
	draining, cancel := context.WithTimeout(serving, drainTimeout)
	defer cancel()
	_ = server.Shutdown(draining) // what is left is closed
	return nil
}

func newTeam(o TeamOptions) (*team, error) {
	own := rest.CopyConfig(o.Host)
	own.QPS = -1 // each request of a page reads its session
	core, err := kubernetes.NewForConfig(own)
	if err != nil {
		return nil, err
	}
	t := &team{TeamOptions: o, sessions: signin.New(o.SignIn, o.URL.String()+callbackPath, core.CoreV1().Secrets(o.SessionNamespace))}
	if t.own, err = versioned.NewForConfig(own); err != nil {
		return nil, err
	}
	sender := own
	if !o.SignIn.Impersonate {
		// With the dashboard's client certificate on the connection, the host would not look at a person's token.
		sender = rest.AnonymousClientConfig(own)
	}
	target, transport, err := connect(sender)
	if err != nil {
		return nil, err
	}
	if target.Scheme != "https" {
		return nil, fmt.Errorf("a team's dashboard needs the host itself, over https, and %s is not that", target.Redacted())
	}
	t.target, t.transport = target, transport
	return t, nil
}

func (t *team) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+signInPath, t.signIn)
	mux.HandleFunc("GET "+callbackPath, t.callback)
	mux.HandleFunc("GET "+signedInPath, showSignedIn)
	mux.HandleFunc("GET "+signedOutPath, showSignedOut)
	mux.HandleFunc("GET /session", t.describeSession)
	mux.HandleFunc("DELETE /session", t.signOut)
	mux.Handle("GET /session/scopes", t.require(t.listScopes))
	mux.Handle("/apis/", t.require(t.forward))
	mux.Handle("POST "+revertPath, t.require(t.revert))
	mux.Handle("GET /assets/{file}", http.FileServerFS(dist))
	mux.Handle("/", page(t.Scope, "provider"))
	guarded := guard(t.URL, "A proxy before it must pass the Host header on.", mux)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A probe comes by the pod's address. It depends on nothing, so that an outage gets a page that explains it.
		if r.URL.Path == "/healthz" {
			_, _ = io.WriteString(w, "ok")
			return
		}
		guarded.ServeHTTP(w, r)
	})
}

func (t *team) forward(w http.ResponseWriter, r *http.Request, person http.RoundTripper) {
	newForwarder(t.target, person, t.Scope).ServeHTTP(w, r)
}

func (t *team) revert(w http.ResponseWriter, r *http.Request, person http.RoundTripper) {
	root := &rest.Config{Host: t.target.String(), Transport: person, QPS: t.Host.QPS, Burst: t.Host.Burst}
	shows := func(scope string) bool {
		return scope == cmp.Or(t.Scope, scope) && len(validation.IsDNS1123Label(scope)) == 0
	}
	reverter{root: root, shows: shows}.ServeHTTP(w, r)
}

// personTransport sends each request as one person.
type personTransport struct {
	id   signin.Identity
	next http.RoundTripper
	// target is the only server that gets the credential. A client of client-go would follow a member's redirect.
	target *url.URL
}

func (p personTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != p.target.Scheme || req.URL.Host != p.target.Host {
		return nil, fmt.Errorf("a redirect to %.100q is not followed", req.URL.Host)
	}
	req = req.Clone(req.Context())
	if p.id.Person == nil {
		req.Header.Set("Authorization", "Bearer "+p.id.IDToken)
	} else if err := p.id.Person.Apply(req); err != nil {
		return nil, err
	}
	return p.next.RoundTrip(req)
}
