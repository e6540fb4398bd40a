package host

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/provider"
	"fleetlens.io/fleetlens/internal/member/satoken"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Why a Cluster is not contacted at all.
const (
	reasonInvalidSpec      = "InvalidSpec"
	reasonSecretMissing    = "SecretMissing"
	reasonSecretInvalid    = "SecretInvalid"
	reasonEndpointMismatch = "EndpointMismatch"
	reasonProviderRefused  = "ProviderRefused"
)

type secretGetter func(name string) (*corev1.Secret, error)

// Agents is the server's end of the tunnels that members' agents open.
type Agents interface {
	// Expect names the members that have agents, each with its Cluster's UID.
	Expect(members map[string]types.UID)
	// Route returns how to reach a member through its agent.
	Route(name string, identity fleetv1alpha1.IdentityMode) *rest.Config
}

// agentSpec is that of a member whose agent has the credentials.
func agentSpec(cluster *fleetv1alpha1.Cluster, agents Agents) member.Spec {
	spec := commonSpec(cluster)
	spec.Target, spec.Credentials = string(cluster.UID)+" agent", string(spec.Identity)
	spec.Reader = agents.Route(cluster.Name, spec.Identity)
	spec.Actor = spec.Reader
	return spec
}

// commonSpec has what does not depend on how a member is reached.
func commonSpec(cluster *fleetv1alpha1.Cluster) member.Spec {
	spec := member.Spec{
		Name: cluster.Name, Labels: cluster.Labels, UID: cluster.UID,
		Identity: cmp.Or(cluster.Spec.Identity, fleetv1alpha1.IdentityPrefixed),
		Writes:   cmp.Or(cluster.Spec.Writes, fleetv1alpha1.WritesAny), NodeWrites: cluster.Spec.NodeWrites,
	}
	if cluster.Spec.Impersonation != nil {
		spec.Impersonation = *cluster.Spec.Impersonation
	}
	return spec
}

// memberSpec is that of a direct member.
func memberSpec(cluster *fleetv1alpha1.Cluster, namespace string, secrets secretGetter, plugins provider.Plugins) member.Spec {
	spec := commonSpec(cluster)
	spec.Target = fmt.Sprintf("%s %q %q", cluster.UID, trimURL(cluster.Spec.APIEndpoint), cluster.Spec.TLSServerName)
	base, problem := endpointConfig(&cluster.Spec)
	if problem != nil {
		spec.Problem = problem
		return spec
	}
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q", cluster.Spec.ProxyURL)
	configure := func(field string, ref fleetv1alpha1.SecretReference, providerName string, isImpersonator bool) *rest.Config {
		var config *rest.Config
		var token *member.Token
		secret, problem := pinnedSecret(&cluster.Spec, ref, namespace, secrets)
		switch {
		case problem != nil:
		case providerName != "" || len(secretValue(secret, fleetv1alpha1.SecretKeyCredentialProvider)) > 0:
			config, problem = withProvider(base, &cluster.Spec, secret, providerName, plugins)
		default:
			if config, problem = withCredentials(base, secret); problem == nil {
				token, problem = expiringToken(secret, isImpersonator)
			}
		}
		if problem != nil {
			problem.Message = fmt.Sprintf("%s: Secret %s/%s %s", field, ref.Namespace, ref.Name, problem.Message)
			spec.Problem = cmp.Or(spec.Problem, problem)
			return nil
		}
		if token != nil && (!isImpersonator || ref != cluster.Spec.SecretRef) { // one Secret may serve as both
			spec.Tokens = append(spec.Tokens, *token)
		}
		_, _ = fmt.Fprintf(digest, "%q%q%q%q%q", config.CAData, config.BearerToken, config.CertData, config.KeyData, providerName)
		return config
	}
	spec.Reader = configure("secretRef", cluster.Spec.SecretRef, cluster.Spec.CredentialProvider, false)
	spec.Actor = configure("impersonatorSecretRef", cluster.Spec.ImpersonatorSecretRef, cluster.Spec.ImpersonatorCredentialProvider, true)
	spec.Credentials = string(digest.Sum(nil))
	return spec
}

func trimURL(text string) string { return strings.TrimRight(strings.TrimSpace(text), "/") }

func endpointConfig(spec *fleetv1alpha1.ClusterSpec) (*rest.Config, *member.Problem) {
	config := &rest.Config{Host: trimURL(spec.APIEndpoint), TLSClientConfig: rest.TLSClientConfig{ServerName: spec.TLSServerName}}
	if endpoint, err := url.Parse(config.Host); err != nil || endpoint.Scheme != "https" || endpoint.Host == "" {
		return nil, member.Problemf(reasonInvalidSpec, "apiEndpoint is not an https URL")
	}
	if spec.ProxyURL != "" {
		proxy, err := url.Parse(spec.ProxyURL)
		if err != nil || proxy.Host == "" { // the error would quote a password
			return nil, member.Problemf(reasonInvalidSpec, "proxyURL is not a URL")
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	return config, nil
}

// secretValue cleans a value. They often come from files, with a newline at the end or a byte order mark at the
// start. In a bundle that was put together from several files, such a mark would hide the certificate after it.
func secretValue(secret *corev1.Secret, key string) []byte {
	return bytes.TrimSpace(bytes.ReplaceAll(secret.Data[key], []byte("\ufeff"), nil))
}

// pinnedSecret returns a Secret if it fits the Cluster. Its credentials go only to the server that it names, under
// the CA and by the route that it names, so whoever may edit a Cluster cannot have them sent to a server of their own.
func pinnedSecret(spec *fleetv1alpha1.ClusterSpec, ref fleetv1alpha1.SecretReference, namespace string, secrets secretGetter) (*corev1.Secret, *member.Problem) {
	if ref.Namespace != namespace {
		return nil, member.Problemf(reasonInvalidSpec, "is outside the server's namespace, %s", namespace)
	}
	secret, err := secrets(ref.Name)
	if err != nil {
		return nil, member.Problemf(reasonSecretMissing, "does not exist")
	}
	value := func(key string) []byte { return secretValue(secret, key) }
	for _, key := range []string{
		fleetv1alpha1.SecretKeyServer, fleetv1alpha1.SecretKeyCABundle, fleetv1alpha1.SecretKeyToken,
		fleetv1alpha1.SecretKeyCert, fleetv1alpha1.SecretKeyKey, fleetv1alpha1.SecretKeyProxyURL, fleetv1alpha1.SecretKeyTLSServerName,
		fleetv1alpha1.SecretKeyTokenLifetime, fleetv1alpha1.SecretKeyCredentialProvider,
	} {
		if bytes.Contains(secret.Data[key], []byte{0}) {
			return nil, member.Problemf(reasonSecretInvalid, "has a %s that is not UTF-8 text: was it saved as UTF-16, or as DER?", key)
		}
	}
	for _, key := range []string{fleetv1alpha1.SecretKeyServer, fleetv1alpha1.SecretKeyCABundle} {
		if len(value(key)) == 0 {
			return nil, member.Problemf(reasonSecretInvalid, "has no key %s", key)
		}
	}
	if trimURL(string(value(fleetv1alpha1.SecretKeyServer))) != trimURL(spec.APIEndpoint) {
		return nil, member.Problemf(reasonEndpointMismatch, "names another server than apiEndpoint, and is sent only to its own")
	}
	// With both, an editor could be the server: their proxy leads to them, and the CA vouches for a name of theirs.
	// Secrets that pin neither stay in use, but none of those has a provider, whose tokens may open more than one cluster.
	hasProvider := len(value(fleetv1alpha1.SecretKeyCredentialProvider)) > 0
	for _, field := range [][2]string{{fleetv1alpha1.SecretKeyProxyURL, spec.ProxyURL}, {fleetv1alpha1.SecretKeyTLSServerName, spec.TLSServerName}} {
		if _, pinned := secret.Data[field[0]]; (pinned || hasProvider) && trimURL(string(value(field[0]))) != trimURL(field[1]) {
			return nil, member.Problemf(reasonEndpointMismatch, "has another %s than the Cluster, and is sent only with its own", field[0])
		}
	}
	if _, err := certutil.ParseCertsPEM(value(fleetv1alpha1.SecretKeyCABundle)); err != nil {
		return nil, member.Problemf(reasonSecretInvalid, "has a caBundle that is not PEM certificates: was it base64-encoded twice?")
	}
	return secret, nil
}

// withProvider adds a plugin's tokens to a config. The Secret must name the plugin too, or an editor of Clusters could
// pair it with the Secret of any member, and that member would get its tokens.
func withProvider(base *rest.Config, spec *fleetv1alpha1.ClusterSpec, secret *corev1.Secret, name string, plugins provider.Plugins) (*rest.Config, *member.Problem) {
	switch allowed := string(secretValue(secret, fleetv1alpha1.SecretKeyCredentialProvider)); {
	case allowed != name:
		return nil, member.Problemf(reasonProviderRefused, "does not have the credentialProvider that the Cluster names for it, %q", name)
	case plugins[name] == nil:
		return nil, member.Problemf(reasonProviderRefused, "is for the credential provider %q, which is not in the server's --clusterprofile-provider-file", name)
	}
	config := rest.CopyConfig(base)
	config.CAData = secretValue(secret, fleetv1alpha1.SecretKeyCABundle)
	plugins[name].Authenticate(config, spec.ProxyURL)
	return config, nil
}

// expiringToken describes a Secret's token, or is nil if that is not known to expire.
func expiringToken(secret *corev1.Secret, isImpersonator bool) (*member.Token, *member.Problem) {
	current, isRenewed := satoken.Current(secret)
	claims, _ := satoken.Parse(current) // any other token has no expiry
	token := &member.Token{Claims: claims, Secret: secret.Name, Version: secret.ResourceVersion, IsImpersonator: isImpersonator, IsRenewed: isRenewed}
	lifetime := string(secretValue(secret, fleetv1alpha1.SecretKeyTokenLifetime))
	token.RenewFor, _ = time.ParseDuration(lifetime) // zero if it is not one
	switch {
	case lifetime != "" && token.RenewFor < satoken.MinLifetime:
		return nil, member.Problemf(reasonSecretInvalid, "has a tokenLifetime that is not a duration of at least 10m, such as 24h")
	case lifetime != "" && claims.Expires.IsZero():
		return nil, member.Problemf(reasonSecretInvalid, "has a tokenLifetime, but no service account's token that expires: make one with kubectl create token")
	case claims.Expires.IsZero():
		return nil, nil
	}
	return token, nil
}

// withCredentials adds a Secret's own credentials to a config.
func withCredentials(base *rest.Config, secret *corev1.Secret) (*rest.Config, *member.Problem) {
	value := func(key string) []byte { return secretValue(secret, key) }
	config := rest.CopyConfig(base)
	config.CAData, config.BearerToken = value(fleetv1alpha1.SecretKeyCABundle), string(value(fleetv1alpha1.SecretKeyToken))
	if token, isRenewed := satoken.Current(secret); isRenewed {
		config.BearerToken = token
	}
	cert, key := value(fleetv1alpha1.SecretKeyCert), value(fleetv1alpha1.SecretKeyKey)
	switch {
	case strings.ContainsFunc(config.BearerToken, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, member.Problemf(reasonSecretInvalid, "has a token with white space or other than ASCII in it")
	case config.BearerToken != "":
	case len(cert) == 0 || len(key) == 0:
		return nil, member.Problemf(reasonSecretInvalid, "has neither token nor both tls.crt and tls.key")
	default:
		if _, err := tls.X509KeyPair(cert, key); err != nil {
			return nil, member.Problemf(reasonSecretInvalid, "has a tls.crt and tls.key that cannot be used: %v", err)
		}
		config.CertData, config.KeyData = cert, key
	}
	return config, nil
}
