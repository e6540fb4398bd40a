package compat

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/serializer"

	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned/scheme"
	"fleetlens.io/fleetlens/test/harness"
)

const storedResources = "testdata/stored/resources.yaml"

// readCRDs returns how each version of each CRD is served, and its schema.
func readCRDs(t *testing.T) (serving, schemas facts) {
	files, err := filepath.Glob(root + "/artifacts/crds/*.yaml")
	harness.Must(t, err)
	serving, schemas = facts{}, facts{}
	for _, file := range files {
		spec := at[object](decode(t, read(t, file))[0], "spec")
		kind := at[string](spec, "names", "kind")
		serving.addValues(kind+" ", object{"group": spec["group"], "names": spec["names"], "scope": spec["scope"]})
		for _, version := range at[[]any](spec, "versions") {
			name := at[string](version, "name")
			serving.add(kind+" "+name, fmt.Sprint("served=", at[bool](version, "served")))
			for subresource := range at[object](version, "subresources") {
				serving.add(kind+" "+name, "subresource="+subresource)
			}
			schemas.addSchema(kind+"/"+name, at[object](version, "schema", "openAPIV3Schema"))
		}
	}
	return serving, schemas
}

func TestCRDsAcceptAllThatTheyDid(t *testing.T) {
	serving, schemas := readCRDs(t)
	hold(t, "crd-names.txt", serving, nothingLost)
	hold(t, "crd-schemas.txt", schemas, notNarrowed)
	if *update {
		used := facts{}
		for _, o := range decode(t, read(t, storedResources)) {
			used.addValues(fmt.Sprint(o["kind"], "/", filepath.Base(at[string](o, "apiVersion"))), o)
		}
		useEveryField(t, storedResources, schemas, used)
	}
}

// emptyStore stands in for an OpenSearch that has no index. It notes who asks for which one.
type emptyStore struct {
	*httptest.Server
	ca    *harness.Authority
	calls sync.Map
}

func startEmptyStore(t *testing.T) *emptyStore {
	s := &emptyStore{ca: harness.NewAuthority("store")}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller := r.Header.Get("Authorization")
		if user, password, ok := r.BasicAuth(); ok {
			caller = user + ":" + password
		} else if len(r.TLS.PeerCertificates) > 0 {
			caller = "CN=" + r.TLS.PeerCertificates[0].Subject.CommonName
		}
		s.calls.Store(caller+" at "+strings.Split(r.URL.Path, "/")[1], true)
		http.Error(w, `{"error": {"type": "index_not_found_exception"}}`, http.StatusNotFound)
	}))
	s.TLS = &tls.Config{Certificates: []tls.Certificate{s.ca.Serving().TLS()}, ClientCAs: s.ca.Pool(), ClientAuth: tls.VerifyClientCertIfGiven}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

// fillResources returns the stored resources, aimed at m1 and at a store.
func fillResources(t *testing.T, store *emptyStore) string {
	m := fleet.Member("m1")
	proxy, err := m.NewConnectProxy()
	harness.Must(t, err)
	reader, storeClient := m.CA.Client("reader", "system:masters"), store.ca.Client("reader")
	variables := map[string]string{
		"MEMBER_URL": proxy.EndpointBehind, "PROXY_URL": proxy.URL, "MEMBER_NAME": m.ServerName(), "MEMBER_CA": string(m.CA.Bundle),
		"MEMBER_CERT": string(reader.Cert), "MEMBER_KEY": string(reader.Key), "MEMBER_TOKEN": m.ImpersonatorConfig().BearerToken,
		"STORE_URL": store.URL, "STORE_CA": string(store.ca.Bundle), "STORE_CERT": string(storeClient.Cert), "STORE_KEY": string(storeClient.Key),
	}
	return os.Expand(string(read(t, storedResources)), func(name string) string { return compact(variables[name]) })
}

// keepsWhole fails for each value of a stored object that a copy of it lacks.
func keepsWhole(t *testing.T, who string, stored object, copied []byte) {
	t.Helper()
	name := fmt.Sprint(stored["kind"], "/", at[string](stored, "metadata", "name"), " ")
	for _, problem := range broken(facts{}.addValues(name, stored), facts{}.addValues(name, decode(t, copied)[0]), nothingLost) {
		t.Errorf("%s: %s", who, problem)
	}
}

func TestStoredResourcesOpenWhole(t *testing.T) {
	dependOnSource(t)
	store, kubectl := startEmptyStore(t), fleet.Host.Kubectl()
	manifests := fillResources(t, store)
	t.Cleanup(func() {
		harness.Must(t, kubectl.WithStdin(manifests).Run(context.Background(), "delete", "--ignore-not-found", "-f", "-").Err())
		harness.Eventually(t, func(ctx context.Context) error {
			if kubectl.Run(ctx, "get", "members.search.fleetlens.io", "stored").Err() == nil {
				return errors.New("the server still has the member stored")
			}
			return nil
		})
	})
	harness.Must(t, fleet.Host.Apply(t.Context(), manifests))

	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	for _, stored := range decode(t, []byte(manifests)) {
		if stored["kind"] == "Secret" {
			continue
		}
		// The server writes statuses too, so the stored one goes in a dry run, which is validated and pruned alike.
		kept := kubectl.Must(t, "patch", at[string](stored, "kind")+".fleetlens.io", at[string](stored, "metadata", "name"),
			"--subresource=status", "--type=merge", "--dry-run=server", "--output=json", "--patch="+compact(object{"status": stored["status"]}))
		keepsWhole(t, "the host", stored, []byte(kept))

		typed, _, err := decoder.Decode([]byte(compact(stored)), nil, nil)
		harness.Must(t, err)
		encoded, err := json.Marshal(typed)
		harness.Must(t, err)
		keepsWhole(t, "the Go type", stored, encoded)
	}

	// The member is reached only if the proxy, the server name and both Secrets are understood.
	harness.Must(t, fleet.WaitSynced(t.Context(), "stored"))
	harness.Must(t, fleet.WaitRegistry(t.Context(), "stored-cached"))
	kubectl.Must(t, "wait", "scope/stored-scope", `--for=jsonpath={.status.members[0]}=stored`)

	for secret, call := range map[string]string{
		"stored-password":    "reader:secret at stored-v1",
		"stored-token":       "Bearer secret at fleetlens-v1",
		"stored-certificate": "CN=reader at fleetlens-v1",
	} {
		kubectl.Must(t, "patch", "resourceregistry/stored-indexed", "--type=merge",
			`--patch={"spec": {"backendStore": {"openSearch": {"secretRef": {"name": "`+secret+`"}}}}}`)
		harness.Eventually(t, func(context.Context) error {
			if _, called := store.calls.Load(call); !called {
				return fmt.Errorf("with the Secret %s, the store got no call from %s", secret, call)
			}
			return nil
		})
	}
}
