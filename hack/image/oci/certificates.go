package oci

import (
	"encoding/pem"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// certificates returns Mozilla's root certificates, at the version that go.mod pins. To renew them, run
// go -C hack/image get golang.org/x/crypto/x509roots/fallback@latest
func certificates() []byte {
	var text []byte
	for root := range bundle.Roots() {
		// Mozilla trusts some roots only for what they issued before a date. A PEM file cannot say that, so they stay out.
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
