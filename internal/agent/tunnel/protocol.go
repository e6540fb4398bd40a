package tunnel

import (
	"net/http"

	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Kind is the resource of the aggregated API at which a tunnel is opened.
type Kind string

const (
	// FromAgent is opened by a member's agent, which answers the server's streams.
	FromAgent Kind = "tunnels"
	// Relay is opened by a follower or an index worker, and the leader passes its streams on to the member's agent.
	Relay Kind = "relays"
)

// Path is where a member's tunnel is opened. The host puts no time limit on a subresource named proxy.
func (k Kind) Path(member string) string {
	return "/apis/" + searchv1alpha1.SchemeGroupVersion.String() + "/" + string(k) + "/" + member + "/proxy"
}

// subprotocol names this version of what a tunnel carries: yamux, whose first stream is for retiring it, and whose
// other streams each have one HTTP/1.1 request.
const subprotocol = "v1.tunnel.fleetlens.io"

// HostAccount is the service account, in the server's namespace, that alone may open a member's tunnel.
func HostAccount(member string) string { return "fleetlens-agent-" + member }

const (
	// IdentityHeader tells the agent the Cluster's spec.identity, so that a member that has not agreed to Shared is
	// found not ready at once, and not by its first caller.
	IdentityHeader = "Fleetlens-Identity"
	// FailureHeader marks a reply in which the agent says that its API server did not answer.
	FailureHeader = "Fleetlens-Agent-Failure"
	// FailureNotSent is that header's value if the agent could not connect.
	FailureNotSent = "not-sent"
	// FailureUnanswered is its value if the request may have arrived.
	FailureUnanswered = "unanswered"
)

// WriteStatus answers with an error as a Kubernetes Status, which is how either end refuses the other.
func WriteStatus(w http.ResponseWriter, err error) {
	status := responsewriters.ErrorToAPIStatus(err)
	responsewriters.WriteRawJSON(int(status.Code), status, w)
}
