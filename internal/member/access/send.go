package access

import (
	"net/http"
	"slices"
	"strings"

	"k8s.io/client-go/transport"
	"k8s.io/streaming/pkg/httpstream"

	"fleetlens.io/fleetlens/internal/member"
)

// Send sends a request to a member as the caller. Only the request's path, query, body and allowed headers
// count. It checks no policy, so only the fleet's gate may call it for anything but a read.
func (id Identity) Send(m *member.Member, req *http.Request) (*http.Response, error) {
	out := *req
	out.Header, out.Trailer = AllowedHeaders(req), nil
	spec := m.Spec()
	if spec.Identity == "" {
		return m.Act(&out)
	}
	// This round tripper leaves a request alone that already names a user, so it must come after the allow-list.
	return transport.NewImpersonatingRoundTripper(id.In(spec), member.RoundTripper(m.Act)).RoundTrip(&out)
}

// AllowedHeaders keeps the headers that say what a request is. The rest might say who it is from: Authorization,
// Cookie, Impersonate-*, X-Remote-*, and whatever a member's authenticating proxy has been told to trust.
func AllowedHeaders(req *http.Request) http.Header {
	header := http.Header{}
	for name, values := range req.Header {
		switch name {
		case "Accept", "Accept-Encoding", "Accept-Language", "Content-Type", "Content-Encoding", "User-Agent",
			"If-None-Match", "If-Modified-Since", "Range", "Kubectl-Command", "Kubectl-Session",
			"X-Stream-Protocol-Version", "Sec-Websocket-Key", "Sec-Websocket-Version", "Sec-Websocket-Extensions":
			header[name] = values
		case "Sec-Websocket-Protocol":
			if protocols := withoutTokens(values); protocols != "" {
				header.Set(name, protocols)
			}
		}
	}
	// The caller's own Connection header could name the identity headers, for a gateway to drop.
	if httpstream.IsUpgradeRequest(req) {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", req.Header.Get("Upgrade"))
		if origin := req.Header.Get("Origin"); origin != "" { // kube-apiserver refuses a WebSocket watch without it
			header.Set("Origin", origin)
		}
	}
	return header
}

// withoutTokens drops the WebSocket protocol in which browsers send a bearer token.
func withoutTokens(values []string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(strings.Join(values, ","), ","), func(protocol string) bool {
		return strings.Contains(protocol, "bearer.authorization.k8s.io")
	}), ",")
}
