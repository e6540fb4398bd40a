package kubeconfig

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"

	"fleetlens.io/fleetlens/internal/member"
)

// fingerprint is what a cluster says of itself to one context. An address alone proves nothing, since gateways such as
// Teleport serve many clusters at one, and choose by the credentials. What a context may not learn is empty.
type fingerprint struct {
	address string
	// prefixed is set if the address has a path, and so may be that of a proxy with headers of its own.
	prefixed bool
	// uid is that of the Namespace kube-system.
	uid string
	// level is the UID of the priority level of /readyz, which is exempt for every user and takes no right to learn.
	level string
	// advertised is where the API server says that it is. It is asked for only if there are no priority levels.
	advertised string
}

func (a fingerprint) sameCluster(b fingerprint) bool {
	switch {
	case a.uid != "" && b.uid != "":
		return a.uid == b.uid
	case a.level != "" && b.level != "":
		return a.level == b.level && (a.address == b.address || !a.prefixed && !b.prefixed)
	}
	return a.advertised != "" && a.advertised == b.advertised && a.address == b.address
}

// takeFingerprint follows a request for /version, whose credentials it uses, and the header of its reply.
func takeFingerprint(next http.RoundTripper, version *http.Request, header http.Header, conn *connection) (fingerprint, error) {
	prefix := strings.TrimSuffix(version.URL.Path, "/version")
	found := fingerprint{address: conn.address, prefixed: prefix != ""}
	var asking errgroup.Group
	ask := func(path string, read func(http.Header, []byte)) {
		asking.Go(func() error {
			req := version.Clone(version.Context())
			req.URL.Path = prefix + path
			resp, err := next.RoundTrip(req) //nolint:bodyclose // ErrorFrom or ReadAll closes it
			if err != nil {
				return err
			} else if code := resp.StatusCode; code == http.StatusUnauthorized || code == http.StatusTooManyRequests ||
				code >= http.StatusInternalServerError && path != "/readyz" {
				return member.ErrorFrom(resp)
			}
			body, err := member.ReadAll(resp)
			read(resp.Header, body)
			return err
		})
	}
	ask("/api/v1/namespaces/kube-system", func(_ http.Header, body []byte) { found.uid = gjson.GetBytes(body, "metadata.uid").Str })
	const levelHeader = flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID
	if header.Get(levelHeader) != "" {
		ask("/readyz", func(header http.Header, _ []byte) { found.level = strings.Join(header.Values(levelHeader), ",") })
	} else {
		ask("/api", func(_ http.Header, body []byte) {
			found.advertised = gjson.GetBytes(body, "serverAddressByClientCIDRs.0.serverAddress").Str
		})
	}
	err := asking.Wait()
	return found, err
}
