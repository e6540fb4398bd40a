package servingcert

import (
	"crypto/tls"
	"crypto/x509"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// A certificate's successor is published at half its life, and served from three quarters. So the aggregator
// trusts a certificate long before it meets it, and processes that share the Secret need not agree on a moment.
const (
	lifetime  = 365 * 24 * time.Hour
	renewAt   = 0.5
	retiredAt = 0.75
)

// pair is a certificate, followed by the authority that was made to sign it alone, and its key.
type pair struct {
	cert, key []byte
	leaf      *x509.Certificate
}

// readPair returns the zero pair for whatever cannot be served under the name.
func readPair(cert, key []byte, serverName string) pair {
	parsed, err := tls.X509KeyPair(cert, key)
	if err != nil || parsed.Leaf.VerifyHostname(serverName) != nil {
		return pair{}
	}
	return pair{cert: cert, key: key, leaf: parsed.Leaf}
}

// younger reports whether there is a certificate, and it has had less than a part of its life.
func (p pair) younger(part float64, now time.Time) bool {
	return p.leaf != nil && now.Sub(p.leaf.NotBefore).Seconds() < part*p.leaf.NotAfter.Sub(p.leaf.NotBefore).Seconds()
}

// series is what the Secret holds.
type series struct {
	previous, latest pair
}

func readSeries(data map[string][]byte, serverName string) series {
	return series{
		previous: readPair(data["previous.crt"], data["previous.key"], serverName),
		latest:   readPair(data["tls.crt"], data["tls.key"], serverName),
	}
}

func (s series) data() map[string][]byte {
	data := map[string][]byte{"tls.crt": s.latest.cert, "tls.key": s.latest.key, "ca.crt": s.bundle()}
	if s.previous.leaf != nil {
		data["previous.crt"], data["previous.key"] = s.previous.cert, s.previous.key
	}
	return data
}

func (s series) renewed(life time.Duration, serverName string, now time.Time) (series, error) {
	if s.latest.younger(renewAt, now) {
		return s, nil
	}
	cert, key, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{Host: serverName, MaxAge: life})
	return series{previous: s.latest, latest: readPair(cert, key, serverName)}, err
}

func (s series) serving(now time.Time) pair {
	if s.previous.younger(retiredAt, now) {
		return s.previous
	}
	return s.latest
}

func (s series) bundle() []byte {
	return []byte(string(s.previous.cert) + string(s.latest.cert))
}
