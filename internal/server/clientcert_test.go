package server

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	certutil "k8s.io/client-go/util/cert"
)

type keyPair struct {
	cert *x509.Certificate
	key  ed25519.PrivateKey
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// issue returns a self-signed certificate if there is no parent.
func issue(parent *keyPair, name string, life time.Duration) *keyPair {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: []string{"team"}}, NotBefore: time.Now(), NotAfter: time.Now().Add(life),
		IsCA: true, BasicConstraintsValid: true, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if parent == nil {
		parent = &keyPair{template, key}
	}
	return &keyPair{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, parent.cert, public, parent.key)))), key}
}

// authorities is a bundle that can be replaced. It counts the verifications against it.
type authorities struct {
	dynamiccertificates.CAContentProvider
	uses int
}

func (a *authorities) set(pairs ...*keyPair) {
	var bundle []byte
	for _, pair := range pairs {
		bundle = append(bundle, must(certutil.EncodeCertificates(pair.cert))...)
	}
	a.CAContentProvider = must(dynamiccertificates.NewStaticCAContent("test", bundle))
}

func (a *authorities) VerifyOptions() (x509.VerifyOptions, bool) {
	a.uses++
	return a.CAContentProvider.VerifyOptions()
}

func TestRememberedCertificatesAuthenticateAsIfVerifiedEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		users, front, brief, other := issue(nil, "users", day), issue(nil, "front", day), issue(nil, "brief", 30*time.Second), issue(nil, "other", day)
		middle := issue(users, "middle", 20*time.Second)
		clients, aggregators, names := &authorities{}, &authorities{}, []string{"aggregator"}
		clients.set(users, brief)
		aggregators.set(front)
		config := &genericserver.Config{SecureServing: &genericserver.SecureServingInfo{ClientCA: dynamiccertificates.NewUnionCAContentProvider(clients, aggregators)}}
		config.Authentication.RequestHeaderConfig = &authenticatorfactory.RequestHeaderConfig{
			CAContentProvider: aggregators, AllowedClientNames: headerrequest.StringSliceProviderFunc(func() []string { return names }),
			UsernameHeaders: headerrequest.StaticStringSlice{"X-Remote-User"}, GroupHeaders: headerrequest.StaticStringSlice{"X-Remote-Group"},
			UIDHeaders: headerrequest.StaticStringSlice{}, ExtraHeaderPrefixes: headerrequest.StaticStringSlice{"X-Remote-Extra-"},
		}
		standard, _, err := authenticatorfactory.DelegatingAuthenticatorConfig{
			Anonymous: &apiserver.AnonymousAuthConfig{Enabled: true}, ClientCertificateCAContentProvider: clients, RequestHeaderConfig: config.Authentication.RequestHeaderConfig,
		}.New()
		if err != nil {
			t.Fatal(err)
		}
		config.Authentication.Authenticator = standard
		rememberCertificates(config)

		connections := map[string]*http.Request{}
		for name, chain := range map[string][]*x509.Certificate{
			"user": {issue(users, "ann", day).cert}, "brief user": {issue(users, "bob", 10*time.Second).cert}, "nameless": {issue(users, "", day).cert},
			"brief intermediate": {issue(middle, "cy", day).cert, middle.cert}, "brief authority": {issue(brief, "di", day).cert},
			"aggregator": {issue(front, "aggregator", day).cert}, "brief aggregator": {issue(front, "aggregator", 15*time.Second).cert},
			"misnamed aggregator": {issue(front, "second", day).cert}, "stranger": {issue(other, "aggregator", day).cert}, "none": nil,
		} {
			connections[name] = httptest.NewRequestWithContext(withRoomForVerdict(t.Context(), nil), http.MethodGet, "/", nil)
			connections[name].TLS = &tls.ConnectionState{PeerCertificates: chain}
		}
		ask := func(a authenticator.Request, connection, claimed string) string {
			req := connections[connection].Clone(connections[connection].Context())
			req.Header = http.Header{"X-Remote-User": {claimed}, "X-Remote-Group": {claimed + "s"}, "X-Remote-Extra-Key": {claimed}}
			response, ok, err := a.AuthenticateRequest(req)
			if !ok || err != nil {
				return fmt.Sprint("refused: ", err)
			}
			return fmt.Sprint(response.User, req.Header)
		}
		compare := func(when string) {
			for connection := range connections {
				for _, claimed := range []string{"eve", "", "fay"} {
					if got, want := ask(config.Authentication.Authenticator, connection, claimed), ask(standard, connection, claimed); got != want {
						t.Errorf("%s, %s for %q: got %s, want %s", when, connection, claimed, got, want)
					}
				}
			}
		}

		compare("at first")
		before := clients.uses + aggregators.uses
		ask(config.Authentication.Authenticator, "user", "")
		ask(config.Authentication.Authenticator, "aggregator", "eve")
		if clients.uses+aggregators.uses != before {
			t.Error("a connection's certificate was verified again")
		}
		for range 7 {
			time.Sleep(5*time.Second + time.Millisecond)
			compare("as certificates expire")
		}
		names = []string{"second"}
		compare("with other allowed names")
		names = nil
		clients.set(users, other)
		compare("with another authority")
		clients.set(users)
		aggregators.set(other, front)
		compare("with that authority moved to the aggregator")
		clients.set(other)
		aggregators.set(other)
		compare("without the first authorities")
	})
}
