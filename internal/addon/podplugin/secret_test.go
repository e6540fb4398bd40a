package podplugin

import (
	"crypto/x509"
	"maps"
	"net/url"
	"testing"
	"time"
)

func TestATokenIsForOneMemberAndLastsUntilRotated(t *testing.T) {
	address := must(url.Parse("https://fleet.example"))
	first := must(renewed(nil, address, time.Now())).keys
	token := first.token("m1", "uid-1")
	if again := must(renewed(first, address, time.Now())).keys; again.token("m1", "uid-1") != token {
		t.Error("a restart changes the token")
	}
	rotated, rekeyed := maps.Clone(first), maps.Clone(first)
	rotated[keySalt+"m1"] = []byte("new")
	delete(rekeyed, keyTokens)
	rotated, rekeyed = must(renewed(rotated, address, time.Now())).keys, must(renewed(rekeyed, address, time.Now())).keys
	for what, other := range map[string]string{
		"another member's": first.token("m2", "uid-1"), "a later member's": first.token("m1", "uid-2"),
		"the rotated one": rotated.token("m1", "uid-1"), "that of a new key": rekeyed.token("m1", "uid-1"),
	} {
		if other == token {
			t.Errorf("the token is the same as %s", what)
		}
	}
	if rotated.token("m2", "uid-2") != first.token("m2", "uid-2") {
		t.Error("one member's rotation changes another's token")
	}
}

func TestARegistrationOutlastsTheCertificateRenewal(t *testing.T) {
	address := must(url.Parse("https://[2001:db8::1]:9443/hook"))
	year := func(n float64) time.Time { return time.Now().Add(time.Duration(n * 365 * 24 * float64(time.Hour))) }
	trusts := func(printed, serving *credentials) bool {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(printed.keys[keyCABundle])
		_, err := serving.certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: address.Hostname()})
		return err == nil
	}
	early := must(renewed(nil, address, year(0)))
	late := must(renewed(early.keys, address, year(7.4)))
	if !trusts(early, late) {
		t.Error("the first registration does not last 7.4 years")
	}
	// A certificate is always made for the present, so the successor's turn is shown by taking the first one away.
	successor := maps.Clone(late.keys)
	delete(successor, "previous.crt")
	if next := must(renewed(successor, address, year(0))); trusts(early, next) || !trusts(late, next) {
		t.Error("the successor must be trusted by a registration that was printed after it was made, and by no other")
	}
}
