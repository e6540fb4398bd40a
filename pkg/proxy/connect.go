package proxy

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/rewrite"
)

// connect streams logs, exec, attach, port-forward and proxy between the caller and the object's owner.
func (p *proxy) connect(w http.ResponseWriter, r *request) error {
	name, scheme, port := r.info.Name, "", ""
	if r.info.Subresource == "proxy" {
		name, scheme, port = splitProxyName(name, r.caller.Names())
	}
	object, err := r.locate(name)
	if err != nil {
		return err
	}
	if r.info.Subresource == "proxy" {
		object.Name = utilnet.JoinSchemeNamePort(scheme, object.Name, port)
	}
	path := object.Path(r.info.Parts[2:]...)
	// A member redirects a proxy's root to add the slash, and the aggregator would turn that into a 502.
	if strings.HasSuffix(r.info.Path, "/") || r.info.Subresource == "proxy" && len(r.info.Parts) == 3 {
		path += "/"
	}
	r.caller = object.Caller
	return r.relay(w, object.Member, path, r.URL.RawQuery)
}

// splitProxyName reads [scheme:]name[:port], with the member's suffix after the name or after it all.
func splitProxyName(text string, names rewrite.Members) (name, scheme, port string) {
	bare, cluster := names.Split(text)
	scheme, name, port, valid := utilnet.SplitSchemeNamePort(bare)
	if !valid {
		return text, "", ""
	}
	if cluster != "" {
		name = rewrite.Join(name, cluster)
	}
	return name, scheme, port
}

// passThrough serves a member's own scope: nothing is cached, added or undone.
func (p *proxy) passThrough(w http.ResponseWriter, r *request) error {
	m := r.caller.Direct
	r.auditMembers(m.Name)
	if strings.HasPrefix(r.info.Path, openAPIV3) {
		return r.relayOpenAPI(w, m)
	}
	return r.relay(w, m, r.info.Path, r.URL.RawQuery)
}

// relay copies the request to a member and the reply back, as they come. After an upgrade, to WebSocket or SPDY
// alike, it copies bytes both ways.
func (r *request) relay(w http.ResponseWriter, m *member.Member, path, rawQuery string) (err error) {
	ctx, cancel := r.caller.WhileInScope(r.Context(), m, r.changes())
	defer cancel()
	(&httputil.ReverseProxy{
		Rewrite:   func(pr *httputil.ProxyRequest) { pr.Out.URL = &url.URL{Path: path, RawQuery: rawQuery} },
		Transport: member.RoundTripper(func(req *http.Request) (*http.Response, error) { return r.options.Send(r.caller, m, req) }),
		ModifyResponse: func(resp *http.Response) error {
			r.code = resp.StatusCode
			// This server sets the first two itself, and a member must not set cookies for the host.
			for _, name := range []string{"Audit-Id", "Cache-Control", "Set-Cookie"} {
				resp.Header.Del(name)
			}
			return nil
		},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // it would report each client that hangs up
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) {
			if r.code != http.StatusSwitchingProtocols { // after that there is no reply to put an error in
				err = failure
			}
		},
	}).ServeHTTP(w, r.WithContext(ctx))
	return err
}
