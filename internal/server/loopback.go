package server

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/subtle"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/request/websocket"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// serveOnLoopback opens a port at 127.0.0.1 with a new CA and token, and returns how to reach it. Without the
// token, only the health endpoints answer.
func serveOnLoopback(c *genericserver.Config, port int) (*rest.Config, error) {
	ca, cert, err := newLoopbackCertificate()
	if err != nil {
		return nil, fmt.Errorf("making a serving certificate: %w", err)
	}
	listener, err := listen("--secure-port", net.IPv4(127, 0, 0, 1), port)
	if err != nil {
		return nil, err
	}
	root := &rest.Config{Host: "https://" + listener.Addr().String(), BearerToken: rand.Text(), TLSClientConfig: rest.TLSClientConfig{CAData: ca}}
	c.SecureServing = &genericserver.SecureServingInfo{Listener: listener, Cert: cert, HTTP2MaxStreamsPerConnection: 1000}
	c.ExternalAddress, c.LoopbackClientConfig = listener.Addr().String(), rest.AnonymousClientConfig(root)

	owner := authenticator.TokenFunc(func(_ context.Context, token string) (*authenticator.Response, bool, error) {
		if subtle.ConstantTimeCompare([]byte(token), []byte(root.BearerToken)) != 1 {
			return nil, false, nil
		}
		return &authenticator.Response{User: &user.DefaultInfo{Name: "local", Groups: []string{user.AllAuthenticated}}}, true, nil
	})
	c.Authentication.Authenticator = union.NewFailOnError(bearertoken.New(owner), websocket.NewProtocolAuthenticator(owner),
		anonymous.NewAuthenticator([]apiserver.AnonymousAuthCondition{{Path: "/healthz"}, {Path: "/livez"}, {Path: "/readyz"}}))
	c.Authorization.Authorizer = authorizer.AuthorizerFunc(allowAllButImpersonation)
	return root, nil
}

// allowAllButImpersonation refuses kubectl --as, which would otherwise act with the contexts' full rights.
func allowAllButImpersonation(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	if strings.HasPrefix(a.GetVerb(), "impersonate") {
		return authorizer.DecisionDeny, "fleetlens local acts only as each context's own user", nil
	}
	return authorizer.DecisionAllow, "", nil
}

// newLoopbackCertificate uses ECDSA, because the RSA keys of k8s.io/apiserver's would take most of the start.
func newLoopbackCertificate() (caPEM []byte, _ dynamiccertificates.CertKeyContentProvider, _ error) {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, err); err != nil {
		return nil, nil, err
	}
	notBefore := time.Now().Add(-time.Hour)
	ca, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "fleetlens local CA", NotBefore: notBefore}, caKey)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "fleetlens local"}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: notBefore, NotAfter: notBefore.AddDate(2, 0, 0), // macOS refuses more than 825 days
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, ca, key.Public(), caKey)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, nil, err
	}
	encode := func(der []byte) []byte {
		return pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der})
	}
	cert, err := dynamiccertificates.NewStaticCertKeyContent("local", encode(der), keyPEM)
	return encode(ca.Raw), cert, err
}
