package servingcert

import (
	"crypto/tls"
	"maps"
	"time"
)

// Renew brings the certificates in a Secret's data up to date, for a server whose clients are given ca.crt by other
// means than an APIService. It leaves other keys alone, and returns the certificate to serve.
func Renew(data map[string][]byte, serverName string, life time.Duration, now time.Time) (tls.Certificate, error) {
	s, err := readSeries(data, serverName).renewed(life, serverName, now)
	if err != nil {
		return tls.Certificate{}, err
	}
	delete(data, "previous.crt")
	delete(data, "previous.key")
	maps.Copy(data, s.data())
	serving := s.serving(now)
	return tls.X509KeyPair(serving.cert, serving.key)
}
