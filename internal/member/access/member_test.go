package access

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// joinedMember is a member whose server passes the probe, and leaves every other request to a handler.
type joinedMember struct {
	*member.Member
	inventory *member.Inventory
}

func join(t *testing.T, handler http.HandlerFunc) joinedMember {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch {
		case req.URL.Path == "/version", req.URL.Path == "/readyz":
			_, _ = w.Write([]byte("{}"))
		case strings.HasSuffix(req.URL.Path, "/selfsubjectreviews"):
			var review authenticationv1.SelfSubjectReview
			review.Status.UserInfo.Username = req.Header.Get(authenticationv1.ImpersonateUserHeader)
			_ = json.NewEncoder(w).Encode(review)
		default:
			handler(w, req)
		}
	}))
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL, BearerToken: "impersonator"}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	inventory := member.NewInventory()
	inventory.Apply(t.Context(), []member.Spec{{Name: "m1", Reader: config, Actor: config, Identity: fleetv1alpha1.IdentityPrefixed}})
	m := joinedMember{inventory.Members()[0], inventory}
	m.Wait(t.Context(), func() bool { return !m.Health().Connecting() })
	if problem := m.Health().Problem; problem != nil {
		t.Fatal(problem)
	}
	return m
}

func (m joinedMember) reconfigure(t *testing.T, edit func(*member.Spec)) {
	spec := *m.Spec()
	edit(&spec)
	m.inventory.Apply(t.Context(), []member.Spec{spec})
}

func identityOf(t *testing.T, info user.DefaultInfo) Identity {
	t.Helper()
	id, err := NewIdentity(&info)
	if err != nil {
		t.Fatal(err)
	}
	return id
}
