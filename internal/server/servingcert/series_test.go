package servingcert

import (
	"crypto/x509"
	"testing"
	"time"
)

const serverName = "fleetlens.fleetlens-system.svc"

func renewedAt(t *testing.T, data map[string][]byte, now time.Time) series {
	t.Helper()
	s, err := readSeries(data, serverName).renewed(lifetime, serverName, now)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func trusts(bundle []byte, p pair) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err := p.leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: serverName})
	return err == nil
}

func TestASuccessorIsTrustedBeforeItIsServed(t *testing.T) {
	month := func(n int) time.Time { return time.Now().Add(time.Duration(n) * lifetime / 12) }
	first := renewedAt(t, nil, month(0))
	if kept := renewedAt(t, first.data(), month(5)); !kept.serving(month(5)).leaf.Equal(first.latest.leaf) || kept.previous.leaf != nil {
		t.Error("a young certificate was replaced")
	}
	second := readSeries(renewedAt(t, first.data(), month(7)).data(), serverName)
	if second.latest.leaf.Equal(first.latest.leaf) || trusts(first.bundle(), second.latest) {
		t.Fatal("there is no successor after half the life")
	}
	if !trusts(second.bundle(), first.latest) || !trusts(second.bundle(), second.latest) {
		t.Error("the bundle does not cover both certificates")
	}
	if !second.serving(month(7)).leaf.Equal(first.latest.leaf) {
		t.Error("the successor is served as soon as it is made")
	}
	if !second.serving(month(10)).leaf.Equal(second.latest.leaf) {
		t.Error("the successor is not served after three quarters of the life")
	}
}

func TestWhatCannotBeServedIsReplaced(t *testing.T) {
	other, err := series{}.renewed(lifetime, "other.default.svc", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string]map[string][]byte{"another name": other.data(), "not PEM": {"tls.crt": []byte("x"), "tls.key": []byte("y")}} {
		if s := renewedAt(t, data, time.Now()); s.previous.leaf != nil || !trusts(s.bundle(), s.serving(time.Now())) {
			t.Errorf("%s: it was kept", name)
		}
	}
}
