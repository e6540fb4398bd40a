package check

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/duration"
	certutil "k8s.io/client-go/util/cert"

	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// AuthorityKinds returns the kinds that Certificates.Authorities reads.
func AuthorityKinds() []string {
	return []string{
		"MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io", "APIService.apiregistration.k8s.io",
	}
}

// Certificates finds those that expire within a time.
type Certificates struct {
	Now    time.Time
	Within time.Duration
}

// judge returns a message about the certificate that pick chooses, or "" if that is valid for long enough.
func (c Certificates) judge(encoded string, pick func([]*x509.Certificate, func(a, b *x509.Certificate) int) *x509.Certificate) (string, searchv1alpha1.Severity) {
	text, _ := base64.StdEncoding.DecodeString(encoded)
	all, err := certutil.ParseCertsPEM(text)
	if err != nil {
		return "it holds no certificate that can be read", warning
	}
	certificate := pick(all, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	subject := strings.Join(append([]string{certificate.Subject.CommonName}, certificate.DNSNames...), " ")
	subject, _, _ = strings.Cut(strings.TrimSpace(subject), " ")
	if certificate.IsCA && certificate.Subject.CommonName != "" {
		subject = certificate.Subject.CommonName
	}
	what := fmt.Sprintf("the certificate of %.100q", subject)
	switch left, day := certificate.NotAfter.Sub(c.Now), certificate.NotAfter.UTC().Format(time.DateOnly); {
	case left <= 0:
		return fmt.Sprintf("%s expired on %s, %s ago", what, day, duration.HumanDuration(-left)), critical
	case left <= c.Within:
		return fmt.Sprintf("%s expires on %s, in %s", what, day, duration.HumanDuration(left)), warning
	}
	return "", ""
}

// Secret checks a TLS Secret, of which it reads only the metadata and tls.crt. A chain lasts as long as its weakest link.
func (c Certificates) Secret(secret string) []Finding {
	message, severity := c.judge(gjson.Get(secret, `data.tls\.crt`).Str, slices.MinFunc)
	if message == "" {
		return nil
	}
	meta, fix := gjson.Get(secret, "metadata"), "Renew the certificate, and update the Secret."
	if name := meta.Get(`annotations.cert-manager\.io/certificate-name`).Str; name != "" {
		fix = fmt.Sprintf("cert-manager should renew it: look at the Certificate %.253s.", name)
	}
	return []Finding{{Finding: searchv1alpha1.Finding{
		APIVersion: "v1", Kind: "Secret", Namespace: strings.Clone(meta.Get("namespace").Str), Name: strings.Clone(meta.Get("name").Str),
		Check: "certificates/tls-secret", Severity: severity, Message: message, Fix: fix,
	}}}
}

// Authorities checks the bundles by which an API server trusts webhooks and other API servers. A bundle keeps its old
// authority beside the new during a rotation, so it lasts as long as its last.
func (c Certificates) Authorities(cluster *snapshot.Cluster) (findings []Finding) {
	for _, kind := range AuthorityKinds() {
		for o := range cluster.Each(kind, "") {
			var seen []string
			for _, bundle := range append(o.Get("webhooks.#.clientConfig.caBundle").Array(), o.Get("spec.caBundle")) {
				if bundle.Str == "" || slices.Contains(seen, bundle.Str) {
					continue
				}
				seen = append(seen, bundle.Str)
				if message, severity := c.judge(bundle.Str, slices.MaxFunc); message != "" {
					findings = append(findings, about(o.Entry, "certificates/authority", severity, "caBundle: "+message, "Rotate the server's authority, and add the new one to caBundle."))
				}
			}
		}
	}
	return findings
}
