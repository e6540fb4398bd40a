// Package ui serves the dashboard: the built front end, whose source is in the repository's ui folder, and the fleet's
// public API. Run serves one person on loopback, with their kubeconfig. RunForTeam serves many, each as the person
// who signed in. The page never sees a credential.
package ui

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// DefaultPort is the same for everyone, so that one person's URL opens in another's dashboard.
const DefaultPort = 7410

const checkTimeout = 30 * time.Second

// Options say what a dashboard shows, and where.
type Options struct {
	// Root reaches the host, or a local server's root.
	Root *rest.Config
	// Scope is the part of the fleet to show.
	Scope string
	// Port is the port on 127.0.0.1. Zero picks a free one.
	Port int
	// Announce is given the link that signs a browser in, and the next one whenever a link has been used.
	Announce func(link string, first bool)
}

// Run serves the dashboard until the context ends.
func Run(ctx context.Context, o Options) error {
	if err := checkScope(ctx, o.Root, o.Scope); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(o.Port)))
	if err != nil {
		return fmt.Errorf("the dashboard needs another port, or 0 for any: %w", err)
	}
	defer listener.Close()
	handler, err := newHandler(o, listener.Addr().String())
	if err != nil {
		return err
	}
	// Close leaves WebSockets alone. They end with their requests' context.
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// checkScope fails in the terminal for what would otherwise be a page of errors.
func checkScope(ctx context.Context, root *rest.Config, scope string) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	client, err := versioned.NewForConfig(root)
	if err != nil {
		return err
	}
	api := client.SearchV1alpha1()
	if _, err := api.Members().Get(ctx, scope, metav1.GetOptions{}); err == nil {
		return fmt.Errorf("%s is one cluster, and the dashboard shows a scope: name one, as in --scope all", scope)
	}
	switch err := api.RESTClient().Get().AbsPath(searchv1alpha1.ScopePath(scope), "version").Do(ctx).Error(); {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("name a scope that you may use, with --scope: %w", err)
	case err != nil:
		return fmt.Errorf("no Fleetlens scope %q answers at %s: %w", scope, root.Host, err)
	}
	return nil
}

// newHandler returns all that is served at an address, and announces the first link.
func newHandler(o Options, address string) (http.Handler, error) {
	target, transport, err := connect(o.Root)
	if err != nil {
		return nil, err
	}
	s := newSession(address, o.Announce)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /session", s.signIn)
	mux.Handle("/apis/", s.require(newForwarder(target, transport, o.Scope)))
	mux.Handle("POST "+revertPath, s.require(reverter{root: o.Root, shows: func(scope string) bool { return scope == o.Scope }}))
	mux.Handle("GET /assets/{file}", http.FileServerFS(dist))
	mux.Handle("/", page(o.Scope, "link"))
	const advice = "Open the link that fleetlens printed. Through SSH, forward the same port number."
	return guard(&url.URL{Scheme: "http", Host: address}, advice, mux), nil
}
