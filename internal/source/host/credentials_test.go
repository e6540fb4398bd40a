package host

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/provider"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

const testToken = "c2VjcmV0"

// registration is a Cluster whose two references lead to one Secret.
type registration struct {
	fleetv1alpha1.Cluster
	secret map[string]string
}

func newRegistration(ca *harness.Authority) *registration {
	ref := fleetv1alpha1.SecretReference{Namespace: "own", Name: "m1"}
	return &registration{
		Cluster: fleetv1alpha1.Cluster{
			ObjectMeta: metav1.ObjectMeta{Name: "m1", UID: "1"},
			Spec:       fleetv1alpha1.ClusterSpec{APIEndpoint: "https://m1.example:6443", SecretRef: ref, ImpersonatorSecretRef: ref},
		},
		secret: map[string]string{"server": "https://m1.example:6443", "caBundle": string(ca.Bundle), "token": testToken},
	}
}

func (r *registration) useCertificate(cert, key []byte) {
	delete(r.secret, "token")
	r.secret["tls.crt"], r.secret["tls.key"] = string(cert), string(key)
}

func (r *registration) spec() member.Spec {
	return memberSpec(&r.Cluster, "own", func(name string) (*corev1.Secret, error) {
		if name != "m1" {
			return nil, errors.New("not found")
		}
		secret := &corev1.Secret{Data: map[string][]byte{}}
		for key, value := range r.secret {
			secret.Data[key] = []byte(value)
		}
		return secret, nil
	}, provider.Plugins{"cloud": {}})
}

// useProvider names a provider in the Cluster, for both accounts, and one in the Secret.
func (r *registration) useProvider(inCluster, inSecret string) {
	r.Spec.CredentialProvider, r.Spec.ImpersonatorCredentialProvider, r.secret["credentialProvider"] = inCluster, inCluster, inSecret
}

func TestATokenThatExpiresIsRenewedOnlyIfItsSecretAsks(t *testing.T) {
	r := newRegistration(harness.NewAuthority("m1"))
	r.secret["token"] = "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"system:serviceaccount:a:b","iat":1000,"exp":2000}`)) + ".c2ln\n"
	if spec := r.spec(); spec.Expiry().Unix() != 2000 || spec.IsRenewed() {
		t.Errorf("without a tokenLifetime: %+v", spec.Tokens)
	}
	r.secret["tokenLifetime"] = "\ufeff24h\r\n"
	if tokens := r.spec().Tokens; len(tokens) != 1 || tokens[0].RenewFor != 24*time.Hour || tokens[0].IsRenewed {
		t.Errorf("with one, in a Secret that serves as both: %+v", tokens)
	}
}

func TestSecretValuesWorkAsPeopleSaveThem(t *testing.T) {
	ca, next := harness.NewAuthority("m1"), harness.NewAuthority("next")
	pair := ca.Client("reader")
	for name, save := range map[string]func(string) string{
		"clean":   func(text string) string { return text },
		"newline": func(text string) string { return text + "\n" },
		"CRLF":    func(text string) string { return strings.ReplaceAll(text+"\n", "\n", "\r\n") },
		"BOM":     func(text string) string { return "\ufeff" + text },
		"padding": func(text string) string { return "\n\n" + text + " \u00a0\n\n" },
	} {
		t.Run(name, func(t *testing.T) {
			withToken, withCertificate := newRegistration(ca), newRegistration(ca)
			withCertificate.useCertificate(pair.Cert, pair.Key)
			for _, r := range []*registration{withToken, withCertificate} {
				r.Spec.ProxyURL, r.secret["proxyURL"], r.secret["tlsServerName"] = "http://proxy:3128", "http://proxy:3128", ""
				for key, value := range r.secret {
					r.secret[key] = save(value)
				}
				r.secret["caBundle"] += save(string(next.Bundle))
				spec := r.spec()
				if spec.Problem != nil {
					t.Fatal(spec.Problem)
				}
				if certs, err := certutil.ParseCertsPEM(spec.Reader.CAData); len(certs) != 2 {
					t.Errorf("the bundle has %d certificates, want 2: %v", len(certs), err)
				}
			}
			if got := withToken.spec().Actor.BearerToken; got != testToken {
				t.Errorf("the token is %q", got)
			}
			if actor := withCertificate.spec().Actor; len(actor.CertData) == 0 || len(actor.KeyData) == 0 {
				t.Error("the client certificate is not used")
			}
		})
	}
}

func TestABadRegistrationNamesItsCauseAndNoCredential(t *testing.T) {
	ca := harness.NewAuthority("m1")
	pair := ca.Client("reader")
	for _, test := range []struct {
		reason, message string
		edit            func(*registration)
	}{
		{reasonInvalidSpec, "not an https URL", func(r *registration) { r.Spec.APIEndpoint = "http://m1.example" }},
		{reasonInvalidSpec, "proxyURL", func(r *registration) { r.Spec.ProxyURL = "http://me:" + testToken + "@[bad" }},
		{reasonEndpointMismatch, "another proxyURL", func(r *registration) { r.secret["proxyURL"], r.Spec.ProxyURL = "", "http://me:"+testToken+"@proxy" }},
		{reasonEndpointMismatch, "another proxyURL", func(r *registration) { r.secret["proxyURL"] = "http://me:" + testToken + "@proxy" }},
		{reasonEndpointMismatch, "another tlsServerName", func(r *registration) { r.secret["tlsServerName"], r.Spec.TLSServerName = "m1", "mine" }},
		{reasonInvalidSpec, "outside the server's namespace", func(r *registration) { r.Spec.SecretRef.Namespace = "kube-system" }},
		{reasonSecretMissing, "impersonatorSecretRef: Secret own/gone", func(r *registration) { r.Spec.ImpersonatorSecretRef.Name = "gone" }},
		{reasonEndpointMismatch, "another server", func(r *registration) { r.Spec.APIEndpoint = "https://other.example:6443" }},
		{reasonEndpointMismatch, "another server", func(r *registration) { r.Spec.APIEndpoint += "/api/v1/namespaces/a/services/b/proxy" }},
		{reasonProviderRefused, "does not have the credentialProvider", func(r *registration) { r.useProvider("cloud", "") }},
		{reasonProviderRefused, "does not have the credentialProvider", func(r *registration) { r.useProvider("cloud", "other") }},
		{reasonProviderRefused, "does not have the credentialProvider", func(r *registration) { r.useProvider("", "cloud") }},
		{reasonProviderRefused, "not in the server's", func(r *registration) { r.useProvider("/bin/sh", "/bin/sh") }},
		{reasonEndpointMismatch, "another server", func(r *registration) { r.useProvider("cloud", "cloud"); r.Spec.APIEndpoint = "https://mine.example" }},
		{reasonEndpointMismatch, "another proxyURL", func(r *registration) { r.useProvider("cloud", "cloud"); r.Spec.ProxyURL = "http://mine.example" }},
		{reasonEndpointMismatch, "another tlsServerName", func(r *registration) { r.useProvider("cloud", "cloud"); r.Spec.TLSServerName = "mine" }},
		{reasonSecretInvalid, "such as 24h", func(r *registration) { r.secret["tokenLifetime"] = "1d" }},
		{reasonSecretInvalid, "at least 10m", func(r *registration) { r.secret["tokenLifetime"] = "5m" }},
		{reasonSecretInvalid, "no service account's token that expires", func(r *registration) { r.secret["tokenLifetime"] = "24h" }},
		{reasonSecretInvalid, "no key server", func(r *registration) { delete(r.secret, "server") }},
		{reasonSecretInvalid, "no key caBundle", func(r *registration) { r.secret["caBundle"] = "\n" }},
		{reasonSecretInvalid, "base64", func(r *registration) { r.secret["caBundle"] = base64.StdEncoding.EncodeToString(ca.Bundle) }},
		{reasonSecretInvalid, "white space", func(r *registration) { r.secret["token"] = "Bearer " + testToken }},
		{reasonSecretInvalid, "UTF-16", func(r *registration) { r.secret["server"] = "\xff\xfeh\x00t\x00t\x00p\x00" }},
		{reasonSecretInvalid, "neither token", func(r *registration) { r.useCertificate(pair.Cert, nil) }},
		{reasonSecretInvalid, "does not match", func(r *registration) { r.useCertificate(pair.Cert, ca.Client("other").Key) }},
	} {
		r := newRegistration(ca)
		test.edit(r)
		if p := r.spec().Problem; p == nil || p.Reason != test.reason || !strings.Contains(p.Message, test.message) || strings.Contains(p.Message, testToken) {
			t.Errorf("got %+v, want %s with %q", p, test.reason, test.message)
		}
	}
}

func TestWhichChangesMakeANewMemberAndWhichNewTransports(t *testing.T) {
	ca := harness.NewAuthority("m1")
	before := newRegistration(ca).spec()
	for name, test := range map[string]struct {
		edit               func(*registration)
		member, transports bool
	}{
		"labels":         {edit: func(r *registration) { r.Labels = map[string]string{"env": "prod"} }},
		"trailing slash": {edit: func(r *registration) { r.Spec.APIEndpoint += "/" }},
		"token":          {edit: func(r *registration) { r.secret["token"] = "next" }, transports: true},
		"proxy":          {edit: func(r *registration) { r.Spec.ProxyURL = "socks5://proxy.example:1080" }, transports: true},
		"made again":     {edit: func(r *registration) { r.UID = "2" }, member: true},
		"server name":    {edit: func(r *registration) { r.Spec.TLSServerName = "kubernetes" }, member: true},
		"endpoint": {member: true, edit: func(r *registration) {
			r.Spec.APIEndpoint, r.secret["server"] = "https://m2.example", "https://m2.example"
		}},
	} {
		r := newRegistration(ca)
		test.edit(r)
		after := r.spec()
		if newMember, newTransports := after.Target != before.Target, after.Credentials != before.Credentials; after.Problem != nil ||
			newMember != test.member || newTransports != test.transports {
			t.Errorf("%s: problem %v, new member %v, new transports %v", name, after.Problem, newMember, newTransports)
		}
	}
}
