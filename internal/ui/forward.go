package ui

import (
	"cmp"
	"io"
	"log"
	"mime"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/fleet"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// connect returns the fleet's address, and a transport with the config's credentials.
func connect(root *rest.Config) (*url.URL, http.RoundTripper, error) {
	target, _, err := rest.DefaultServerUrlFor(root)
	if err != nil {
		return nil, nil, err
	}
	transport, err := rest.TransportFor(root)
	return target, transport, err
}

// newForwarder returns a handler that passes the page's requests to the fleet, by a transport that says who is asking.
// With no scope, it passes those of any scope.
func newForwarder(target *url.URL, transport http.RoundTripper, scope string) http.Handler {
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			query := r.Out.URL.Query()
			query.Del(keyParameter)
			r.Out.URL.RawQuery = query.Encode()
			// Not the cookie or the key, and nothing that says who is asking. A watch's WebSocket needs an Origin.
			r.Out.Header = only(r.Out.Header, "Accept", "Content-Type", "Origin",
				"Connection", "Upgrade", "Sec-Websocket-Key", "Sec-Websocket-Version", "Sec-Websocket-Protocol")
			r.Out.Header.Set("User-Agent", "fleetlens-dashboard")
		},
		Transport:      transport,
		ModifyResponse: keepAsData,
		ErrorLog:       log.New(io.Discard, "", 0), // it would report each tab that is closed
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			refuse(w, http.StatusBadGateway, metav1.StatusReasonServiceUnavailable, "the fleet does not answer: "+err.Error())
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !forwards(r.URL, cmp.Or(scope, scopeIn(r.URL))) {
			refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden, "the dashboard does not forward this path")
			return
		}
		proxy.ServeHTTP(w, r)
	})
}

// scopeIn returns the scope that a path is in, if it is in one.
func scopeIn(u *url.URL) string {
	_, rest, _ := strings.Cut(u.Path, "/proxying/")
	scope, _, _ := strings.Cut(rest, "/")
	return scope
}

// forwards reports whether a path is one that the page needs: members, queries, or the objects of its scope. The
// user's credentials may reach the whole host, and a proxy subresource serves whatever a pod likes.
func forwards(u *url.URL, scope string) bool {
	if u.Path != path.Clean(u.Path) || strings.Contains(strings.ToLower(u.EscapedPath()), "%2f") {
		return false
	}
	group := "/apis/" + searchv1alpha1.SchemeGroupVersion.String()
	inner, inScope := strings.CutPrefix(u.Path, searchv1alpha1.ScopePath(scope)+"/")
	if !inScope {
		return u.Path == group+"/members" || u.Path == group+"/queries"
	}
	if past, isPast := strings.CutPrefix("/"+inner, searchv1alpha1.PastPrefix); isPast {
		_, inner, _ = strings.Cut(past, "/") // the server reads the time
	}
	info, err := fleet.ParseRequest(http.MethodGet, inner)
	if err != nil || !info.IsResourceRequest {
		return inner == "api" || inner == "apis"
	}
	return info.Verb != "proxy" && len(info.Parts) <= 3 && slices.Contains([]string{"", "scale", "log", "exec"}, info.Subresource)
}

// keepAsData leaves a member no say in how a browser treats its reply: no HTML, script, cookie or redirect.
func keepAsData(resp *http.Response) error {
	contentType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if contentType != runtime.ContentTypeJSON {
		contentType = "text/plain; charset=utf-8"
	}
	resp.Header = only(resp.Header, "Warning", "Connection", "Upgrade", "Sec-Websocket-Accept", "Sec-Websocket-Protocol")
	resp.Header.Set("Content-Type", contentType)
	return nil
}

func only(header http.Header, names ...string) http.Header {
	kept := http.Header{}
	for _, name := range names {
		if values, ok := header[name]; ok {
			kept[name] = values
		}
	}
	return kept
}
