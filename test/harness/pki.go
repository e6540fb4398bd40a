package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// KeyPair is a certificate and its key, in PEM.
type KeyPair struct {
	Cert, Key []byte
}

// TLS returns the pair as crypto/tls takes it.
func (p KeyPair) TLS() tls.Certificate {
	return must(tls.X509KeyPair(p.Cert, p.Key))
}

// Authority is a certificate authority. Every cluster has its own, so one's credentials are worthless in another.
type Authority struct {
	// Bundle is the authority's certificate, in PEM.
	Bundle []byte

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority makes an authority that nothing trusts yet.
func NewAuthority(name string) *Authority {
	key := newKey()
	template := valid(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	})
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return &Authority{Bundle: encodeCert(der), cert: must(x509.ParseCertificate(der)), key: key}
}

// Client issues a certificate for a user and their groups.
func (a *Authority) Client(name string, groups ...string) KeyPair {
	return a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// Serving issues a certificate for loopback and for the given names and addresses.
func (a *Authority) Serving(names ...string) KeyPair {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "localhost"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, name := range append([]string{"localhost", loopback}, names...) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return a.issue(template)
}

// Pool holds the authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.cert)
	return pool
}

func (a *Authority) issue(template *x509.Certificate) KeyPair {
	key := newKey()
	template.KeyUsage = x509.KeyUsageDigitalSignature
	der := must(x509.CreateCertificate(rand.Reader, valid(template), a.cert, key.Public(), a.key))
	return KeyPair{Cert: encodeCert(der), Key: encodeKey(key)}
}

func valid(template *x509.Certificate) *x509.Certificate {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	return template
}

func newKey() *ecdsa.PrivateKey {
	return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
}

func encodeCert(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func encodeKey(key *ecdsa.PrivateKey) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))})
}

// fileFlags writes each value to a file in dir that is named after its flag, and returns the flags.
func fileFlags(dir string, files map[string][]byte) ([]string, error) {
	var flags []string
	for flag, content := range files {
		path := filepath.Join(dir, flag)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return nil, err
		}
		flags = append(flags, "--"+flag+"="+path)
	}
	return flags, nil
}

// must is for calls that do no I/O, and so fail only through a mistake in the code.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
