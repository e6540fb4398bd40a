package access

import (
	"errors"
	"maps"
	"net/http"
	"reflect"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"

	"fleetlens.io/fleetlens/internal/member"
)

func TestOnlyAllowedHeadersAndTheCallersIdentityArrive(t *testing.T) {
	arrived := make(chan http.Header, 1)
	m := join(t, func(_ http.ResponseWriter, req *http.Request) { arrived <- req.Header })
	id := identityOf(t, user.DefaultInfo{Name: "alice", Groups: []string{"dev"}})
	allowed := http.Header{"Accept": {"application/json"}, "Accept-Encoding": {"gzip"}, "User-Agent": {"kubectl"}}
	identity := http.Header{"Authorization": {"Bearer impersonator"}, "Impersonate-User": {"fleetlens:alice"}, "Impersonate-Group": {"fleetlens:dev"}}

	for name, test := range map[string]struct{ sent, kept http.Header }{
		"identity": {sent: http.Header{
			"Authorization": {"Bearer own"}, "Cookie": {"session=1"}, "Proxy-Authorization": {"Basic eA=="},
			"Impersonate-User": {"bob"}, "Impersonate-Group": {"ops"}, "Impersonate-Uid": {"1"}, "Impersonate-Extra-Scopes": {"all"},
			"X-Remote-User": {"bob"}, "X-Remote-Group": {"ops"}, "X-Forwarded-User": {"bob"}, "impersonate-user": {"bob"},
		}},
		"connection": {sent: http.Header{"Connection": {"Impersonate-User"}}},
		"upgrade": {
			sent: http.Header{
				"Connection": {"Upgrade, Impersonate-User"}, "Upgrade": {"websocket"},
				"Sec-Websocket-Protocol": {"base64url.bearer.authorization.k8s.io.b3du,v5.channel.k8s.io"},
			},
			kept: http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Protocol": {"v5.channel.k8s.io"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			req, want := member.NewRequest(t.Context(), http.MethodGet, "/api", nil, nil), identity.Clone()
			maps.Copy(req.Header, allowed)
			maps.Copy(req.Header, test.sent)
			maps.Copy(want, allowed)
			maps.Copy(want, test.kept)
			resp, err := id.Send(m.Member, req)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			if got := <-arrived; !reflect.DeepEqual(got, want) {
				t.Errorf("got %v\nwant %v", got, want)
			}
		})
	}
}

func TestWhatMustNotReachAMemberIsNotSent(t *testing.T) {
	m := join(t, func(_ http.ResponseWriter, req *http.Request) { t.Errorf("%s arrived", req.URL) })
	id := identityOf(t, user.DefaultInfo{Name: "alice"})
	for _, path := range []string{"/api/v1/namespaces/a/pods/..", "/api/v1/namespaces/./pods"} {
		if err := id.post(t.Context(), m.Member, path, nil, nil); !apierrors.IsBadRequest(err) {
			t.Errorf("%s: got %v, want a 400", path, err)
		}
	}
	m.reconfigure(t, func(spec *member.Spec) { spec.Problem = member.Problemf("SecretMissing", "its Secret is gone") })
	if err := id.post(t.Context(), m.Member, "/api", nil, nil); !errors.Is(err, member.ErrNotSent) {
		t.Errorf("to a member with a problem: got %v", err)
	}
}
