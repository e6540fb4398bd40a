package fleet

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/fakemember"
)

func TestSendAppliesEveryWritePolicy(t *testing.T) {
	const object, pod, node = "/api/v1/namespaces/ns/configmaps/m1", "/api/v1/namespaces/ns/pods/p", "/api/v1/nodes/n"
	for name, test := range map[string]struct {
		scope        string
		writes       fleetv1alpha1.WritePolicy
		named        bool
		method, path string
		refusal      string
	}{
		"a write":                       {scope: "all", method: "DELETE", path: object},
		"a write in a read-only scope":  {scope: "view", method: "DELETE", path: object, refusal: "is read-only"},
		"an exec, which is a GET":       {scope: "view", method: "GET", path: pod + "/exec", refusal: "is read-only"},
		"a log":                         {scope: "view", writes: "None", method: "GET", path: pod + "/log"},
		"a question about oneself":      {scope: "view", writes: "None", method: "POST", path: "/apis/authentication.k8s.io/v1/selfsubjectreviews"},
		"no writes":                     {scope: "m1", writes: "None", named: true, method: "DELETE", path: object, refusal: "spec.writes is None"},
		"named writes, unnamed":         {scope: "all", writes: "Named", method: "DELETE", path: object, refusal: "use m1@m1"},
		"named writes, named":           {scope: "all", writes: "Named", named: true, method: "DELETE", path: object},
		"named writes, the own context": {scope: "m1", writes: "Named", method: "DELETE", path: object},
		"the node policy":               {scope: "m1", method: "DELETE", path: node, refusal: "nodeWrites"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.config.Members[0].Writes, r.config.Members[0].NodeWrites = test.writes, &fleetv1alpha1.NodeWrites{}
				r.reconfigure()
				c, before := r.caller("ann", test.scope), len(r.m1.Requests())
				resp, err := c.Naming(c.Member("m1"), test.named).Send(c.Member("m1"), member.NewRequest(t.Context(), test.method, test.path, nil, nil))
				if err == nil {
					resp.Body.Close()
				}
				sent := r.m1.Requests()[before:]
				if test.refusal == "" && (err != nil || len(sent) != 1 || sent[0].User != fleetv1alpha1.IdentityPrefix+"ann") {
					t.Errorf("got %v, and the member got %+v; want one request as the caller", err, sent)
				}
				if test.refusal != "" && (!apierrors.IsForbidden(err) || !strings.Contains(err.Error(), test.refusal) || len(sent) > 0) {
					t.Errorf("got %v, and the member got %+v; want a refusal with %q", err, sent, test.refusal)
				}
			})
		})
	}
}

func TestTheServersOwnWritesPassTheGateToo(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.config.Members[0].Writes = fleetv1alpha1.WritesNone
		r.reconfigure()
		m := r.Members()[0]
		for name, via := range map[string]http.RoundTripper{"the plugins": Privilege(r.Fleet).Transport(access.Plugins(), m), "the reader": m.ReaderTransport()} {
			resp, err := via.RoundTrip(member.NewRequest(t.Context(), http.MethodDelete, "/api/v1/namespaces/ns/configmaps/m1", nil, nil))
			if err == nil {
				resp.Body.Close()
			}
			if err == nil || r.m1.Count("delete", "configmaps") > 0 {
				t.Errorf("%s reached a member that takes no writes", name)
			}
		}
	})
}

func TestASilentMemberIsSaidNotToAnswerOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.m1.Intercept(func(fakemember.Request) error { <-t.Context().Done(); return nil })
		pass(time.Minute)
		for method, want := range map[string]string{
			http.MethodGet: "cluster m1 did not answer within 10s",
			http.MethodPut: "cluster m1 did not answer within 10s, and may or may not have made the change",
		} {
			if err := Unanswered(r.Members()[0], method, context.Canceled); err.Error() != want {
				t.Errorf("got %q, want %q", err, want)
			}
		}
	})
}
