package host

import (
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/config"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

type storeSetup struct {
	fleetv1alpha1.OpenSearchStore
	secret map[string]string
}

func (s *storeSetup) config() (*config.Store, error) {
	return storeConfig(s.OpenSearchStore, "own", func(name string) (*corev1.Secret, error) {
		if name != "store" {
			return nil, errors.New("not found")
		}
		secret := &corev1.Secret{Data: map[string][]byte{}}
		for key, value := range s.secret {
			secret.Data[key] = []byte(value)
		}
		return secret, nil
	})
}

func newStoreSetup(ca *harness.Authority) *storeSetup {
	return &storeSetup{
		fleetv1alpha1.OpenSearchStore{
			Addresses: []string{"https://a.example:9200", "https://b.example/"}, SecretRef: fleetv1alpha1.SecretReference{Namespace: "own", Name: "store"},
		},
		map[string]string{"addresses": "https://b.example,https://a.example:9200", "caBundle": string(ca.Bundle), "username": "fleet", "password": testToken},
	}
}

func TestStoreSecretReadsTheSameHoweverItsFilesWereSaved(t *testing.T) {
	s := newStoreSetup(harness.NewAuthority("store"))
	want, err := s.config()
	harness.Must(t, err)
	s.secret["addresses"] = "https://a.example:9200/\r\n\r\n https://b.example, https://c.example"
	for key, value := range s.secret {
		s.secret[key] = "\ufeff" + value + "\r\n"
	}
	if got, err := s.config(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
}

func TestStoreSecretIsRefusedWithItsCause(t *testing.T) {
	ca := harness.NewAuthority("store")
	set := func(pairs ...string) func(*storeSetup) {
		return func(s *storeSetup) {
			for i := 0; i < len(pairs); i += 2 {
				s.secret[pairs[i]] = pairs[i+1]
			}
		}
	}
	for want, edit := range map[string]func(*storeSetup){
		"is outside the server's namespace":         func(s *storeSetup) { s.SecretRef.Namespace = "other" },
		"does not exist":                            func(s *storeSetup) { s.SecretRef.Name = "other" },
		"does not name https://c.example":           func(s *storeSetup) { s.Addresses = append(s.Addresses, "https://c.example") },
		"does not name https://b.example.c.example": func(s *storeSetup) { s.Addresses[1] = "https://b.example.c.example" },
		"does not name https://b.example/path":      func(s *storeSetup) { s.Addresses[1] = "https://b.example/path" },
		"not an https URL": func(s *storeSetup) {
			s.Addresses, s.secret["addresses"] = []string{"http://a.example"}, "http://a.example"
		},
		"has no key addresses":              set("addresses", "", "server", "https://b.example"), // a member's Secret
		"has no key caBundle":               set("caBundle", ""),
		"base64-encoded twice":              set("caBundle", base64.StdEncoding.EncodeToString(ca.Bundle)),
		"has a password that is not UTF-8":  set("password", "p\x00w\x00"),
		"only one of username and password": set("username", ""),
		"both a username and a token":       set("token", testToken),
		"has neither":                       set("username", "", "password", ""),
		"has a token with white space":      set("username", "", "password", "", "token", "Bearer "+testToken),
		"tls.key that cannot be used":       set("tls.crt", string(ca.Client("fleet").Cert)),
		"has an index that is not":          set("index", "other/*"),
	} {
		s := newStoreSetup(ca)
		edit(s)
		if _, err := s.config(); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), testToken) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
