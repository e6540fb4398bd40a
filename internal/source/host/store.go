package host

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
	certutil "k8s.io/client-go/util/cert"

	"fleetlens.io/fleetlens/internal/config"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// storeRegistry returns the oldest registry with a backendStore, which is the fleet's one store, or nil.
func (h *Host) storeRegistry() *fleetv1alpha1.ResourceRegistry {
	registries := slices.DeleteFunc(all(h.registries.List), func(r *fleetv1alpha1.ResourceRegistry) bool { return r.Spec.BackendStore == nil })
	if len(registries) == 0 {
		return nil
	}
	return slices.MinFunc(registries, func(a, b *fleetv1alpha1.ResourceRegistry) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
}

// storeProblem says why a registry is left out for its backendStore, or returns nil.
func (h *Host) storeProblem(r *fleetv1alpha1.ResourceRegistry) error {
	// Addresses may differ, as they do while they are being edited: one Secret vouches for them all.
	if first := h.storeRegistry(); r.Spec.BackendStore != nil && first != nil &&
		first.Spec.BackendStore.OpenSearch.SecretRef != r.Spec.BackendStore.OpenSearch.SecretRef {
		return fmt.Errorf("a fleet has one backendStore, and the older registry %s has another secretRef", first.Name)
	}
	return nil
}

// store returns nil if no registry has a backendStore.
func (h *Host) store() *config.Store {
	r := h.storeRegistry()
	if r == nil {
		return nil
	}
	store := r.Spec.BackendStore.OpenSearch
	conf, err := storeConfig(store, h.namespace, h.secrets.Get)
	if err != nil {
		return &config.Store{Problem: fmt.Errorf("the backendStore's Secret %s/%s %w", store.SecretRef.Namespace, store.SecretRef.Name, err)}
	}
	return conf
}

// storeConfig reads a store's Secret. Its credentials, and the members' objects, go only to addresses that it names,
// under the CA that it names, so whoever may edit a registry cannot have either sent to a server of their own.
func storeConfig(store fleetv1alpha1.OpenSearchStore, namespace string, secrets secretGetter) (*config.Store, error) {
	if store.SecretRef.Namespace != namespace {
		return nil, fmt.Errorf("is outside the server's namespace, %s", namespace)
	}
	secret, err := secrets(store.SecretRef.Name)
	if err != nil {
		return nil, errors.New("does not exist")
	}
	var binary []string
	value := func(key string) string {
		if bytes.Contains(secret.Data[key], []byte{0}) {
			binary = append(binary, key)
		}
		return string(secretValue(secret, key))
	}
	conf := &config.Store{
		Index: value(fleetv1alpha1.SecretKeyIndex), CABundle: []byte(value(fleetv1alpha1.SecretKeyCABundle)),
		Username: value(fleetv1alpha1.SecretKeyUsername), Password: value(fleetv1alpha1.SecretKeyPassword), Token: value(fleetv1alpha1.SecretKeyToken),
		Cert: []byte(value(fleetv1alpha1.SecretKeyCert)), Key: []byte(value(fleetv1alpha1.SecretKeyKey)),
	}
	allowed := strings.FieldsFunc(value(fleetv1alpha1.SecretKeyAddresses), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	switch {
	case len(binary) > 0:
		return nil, fmt.Errorf("has a %s that is not UTF-8 text: was it saved as UTF-16, or as DER?", binary[0])
	case len(allowed) == 0:
		return nil, fmt.Errorf("has no key %s", fleetv1alpha1.SecretKeyAddresses)
	}
	for _, address := range store.Addresses {
		address = trimURL(address)
		if !slices.ContainsFunc(allowed, func(named string) bool { return trimURL(named) == address }) {
			return nil, fmt.Errorf("does not name %s in its addresses, and is sent only to those", address)
		}
		if parsed, err := url.Parse(address); err != nil || parsed.Scheme != "https" || parsed.Host == "" {
			return nil, fmt.Errorf("names %s, which is not an https URL", address)
		}
		conf.Addresses = append(conf.Addresses, address)
	}
	return conf, checkStoreCredentials(conf)
}

func checkStoreCredentials(c *config.Store) error {
	if len(c.CABundle) == 0 {
		return fmt.Errorf("has no key %s", fleetv1alpha1.SecretKeyCABundle)
	}
	if _, err := certutil.ParseCertsPEM(c.CABundle); err != nil {
		return errors.New("has a caBundle that is not PEM certificates: was it base64-encoded twice?")
	}
	hasCert := len(c.Cert)+len(c.Key) > 0
	if _, err := tls.X509KeyPair(c.Cert, c.Key); hasCert && err != nil {
		return fmt.Errorf("has a tls.crt and tls.key that cannot be used: %w", err)
	}
	switch {
	case (c.Username == "") != (c.Password == ""):
		return errors.New("has only one of username and password")
	case c.Username != "" && c.Token != "":
		return errors.New("has both a username and a token")
	case c.Username == "" && c.Token == "" && !hasCert:
		return errors.New("has neither username and password, nor token, nor tls.crt and tls.key")
	case strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("has a token with white space or other than ASCII in it")
	case c.Index != "" && len(validation.IsDNS1123Label(c.Index)) > 0:
		return errors.New("has an index that is not at most 63 lower-case letters, digits and hyphens")
	}
	return nil
}
