package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

type karmadaCluster struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     karmadaSpec       `json:"spec"`
}

type karmadaSpec struct {
	APIEndpoint                 string                  `json:"apiEndpoint"`
	SecretRef                   *corev1.SecretReference `json:"secretRef"`
	InsecureSkipTLSVerification bool                    `json:"insecureSkipTLSVerification"`
	ProxyURL                    string                  `json:"proxyURL"`
	ProxyHeader                 map[string]string       `json:"proxyHeader"`
	Provider                    string                  `json:"provider"`
	Region                      string                  `json:"region"`
}

func (h *hub) karmada(ctx context.Context) (entries []*Entry, _ error) {
	clusters, err := list[karmadaCluster](ctx, h, schema.GroupResource{Group: "cluster.karmada.io", Resource: "clusters"}, "v1alpha1")
	for _, cluster := range clusters {
		e := newEntry(cluster.Metadata, withScheme(cluster.Spec.APIEndpoint))
		// Karmada's policies pick clusters by these fields, and a fleet has only labels for that.
		for key, value := range map[string]string{"provider": cluster.Spec.Provider, "region": cluster.Spec.Region} {
			if value != "" {
				e.Labels[key] = cmp.Or(e.Labels[key], value)
			}
		}
		e.connect = func(ctx context.Context) (*Access, error) { return h.karmadaAccess(ctx, cluster.Spec) }
		entries = append(entries, e)
	}
	return entries, err
}

func (h *hub) karmadaAccess(ctx context.Context, spec karmadaSpec) (*Access, error) {
	if spec.APIEndpoint == "" || spec.SecretRef == nil || spec.SecretRef.Name == "" {
		return nil, errors.New("it has given Karmada no address or no credentials, as a member in Pull mode may: join it with a context of your own")
	}
	secret, err := h.kube.CoreV1().Secrets(spec.SecretRef.Namespace).Get(ctx, spec.SecretRef.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	} else if len(secret.Data["token"]) == 0 {
		return nil, fmt.Errorf("its Secret, %s/%s, has no token", secret.Namespace, secret.Name)
	}
	a, err := access(&clientcmdapi.Cluster{
		Server: withScheme(spec.APIEndpoint), ProxyURL: spec.ProxyURL,
		CertificateAuthorityData: secret.Data["caBundle"], InsecureSkipTLSVerify: spec.InsecureSkipTLSVerification,
	}, &clientcmdapi.AuthInfo{Token: string(secret.Data["token"])})
	if err != nil {
		return nil, err
	}
	a.needsAuthority = true // whoever writes a Cluster may name any Secret with a token, and an address of their own
	if spec.ProxyURL == "" || len(spec.ProxyHeader) == 0 {
		return a, nil
	}
	header := http.Header{}
	for name, values := range spec.ProxyHeader {
		header[http.CanonicalHeaderKey(name)] = strings.Split(values, ",")
	}
	a.ServerProxy = ""
	a.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		if transport, isOwn := next.(*http.Transport); isOwn { // client-go shares none that has a proxy
			transport.ProxyConnectHeader = header
		}
		return next
	})
	return a, nil
}

// withScheme makes a URL of HOST or HOST:PORT.
func withScheme(address string) string {
	if address == "" || strings.Contains(address, "://") {
		return address
	}
	return "https://" + address
}
