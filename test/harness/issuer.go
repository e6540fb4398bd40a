package harness

import (
	"fmt"
	"path/filepath"
)

// Issuer is an OpenID provider whose tokens the host accepts. The harness only keeps its port free: a test serves it, and
// the host looks for it every 10 s. The host knows a person as "host:" and their email, and their groups likewise.
type Issuer struct {
	URL      string `json:"url"`
	ClientID string `json:"clientID"`
	// CAFile verifies Cert, which is for localhost and 127.0.0.1.
	CAFile string `json:"caFile"`
	Cert   string `json:"cert"`
	Key    string `json:"key"`
}

func (h *Host) trustIssuer() error {
	port, err := h.fleet.ports.next()
	if err != nil {
		return err
	}
	ca := NewAuthority("issuer")
	serving := ca.Serving()
	// To a browser localhost is another site than 127.0.0.1, as a real provider would be.
	h.Issuer = &Issuer{
		URL: fmt.Sprintf("https://localhost:%d", port), ClientID: "fleetlens",
		CAFile: filepath.Join(h.dir, "oidc-ca-file"), Cert: string(serving.Cert), Key: string(serving.Key),
	}
	h.flags = append(h.flags, "--oidc-issuer-url="+h.Issuer.URL, "--oidc-client-id="+h.Issuer.ClientID,
		"--oidc-username-claim=email", "--oidc-username-prefix=host:", "--oidc-groups-claim=groups", "--oidc-groups-prefix=host:")
	return h.addFileFlags(map[string][]byte{"oidc-ca-file": ca.Bundle})
}
