package impersonation

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	fakeaudit "k8s.io/apiserver/plugin/pkg/audit/fake"
	"k8s.io/client-go/kubernetes/scheme"
)

// newConfig returns that of a server which takes every request for the dashboard's, and audits it once.
func newConfig() *genericserver.Config {
	config := genericserver.NewConfig(scheme.Codecs)
	config.FeatureGate, config.RequestInfoResolver = utilfeature.DefaultFeatureGate, genericserver.NewRequestInfoResolver(config)
	config.Authentication.Authenticator = authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) {
		return &authenticator.Response{User: &user.DefaultInfo{Name: "dashboard", Groups: []string{"accounts"}}}, true, nil
	})
	config.AuditPolicyRuleEvaluator = policy.NewFakePolicyRuleEvaluator(auditinternal.LevelMetadata, []auditinternal.Stage{auditinternal.StageRequestReceived})
	return config
}

func TestARefusalNamesWhoIsRefusedAndIsAuditedAsOne(t *testing.T) {
	config, decision := newConfig(), ""
	config.Authorization.Authorizer = authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if a.GetUser().GetName() == "oidc:bob" || a.GetName() == "other:*" {
			return authorizer.DecisionNoOpinion, "", nil
		}
		return authorizer.DecisionAllow, "a rule allows it", nil
	})
	config.AuditBackend = &fakeaudit.Backend{OnRequest: func(events []*auditinternal.Event) { decision = events[0].Annotations["authorization.k8s.io/decision"] }}
	handler := BuildHandlerChain(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") }), config)
	for name, want := range map[string][2]string{
		"oidc:alice":  {"allow", "served"},
		"oidc:bob":    {"forbid", `User \"oidc:bob\" cannot list`},
		"other:carol": {"forbid", `user \"dashboard\" cannot impersonate`},
	} {
		req, reply := httptest.NewRequest(http.MethodGet, groupPath+"/members", nil), httptest.NewRecorder()
		if err := (Person{User: name}).Apply(req); err != nil {
			t.Fatal(err)
		}
		if handler.ServeHTTP(reply, req); decision != want[0] || !strings.Contains(reply.Body.String(), want[1]) {
			t.Errorf("%s: audited as %q, with the reply %s; want %q", name, decision, reply.Body, want)
		}
	}
}

// The tests of the chart have the refusals, with a real host.
func TestARequestIsAuthorizedServedAndAuditedAsItsPerson(t *testing.T) {
	var asked, served, audited []string
	config := newConfig()
	config.Authorization.Authorizer = authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		asked = append(asked, fmt.Sprint(a.GetUser().GetName(), " ", a.GetVerb(), " ", a.GetResource(), "/", a.GetName()))
		return authorizer.DecisionAllow, "", nil
	})
	config.AuditBackend = &fakeaudit.Backend{OnRequest: func(events []*auditinternal.Event) {
		audited = append(audited, fmt.Sprint(events[0].User.Username, " as ", events[0].ImpersonatedUser.Username, " ", events[0].RequestURI))
	}}
	handler := BuildHandlerChain(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		caller, _ := apirequest.UserFrom(req.Context())
		served = append(served, fmt.Sprint(caller.GetName(), " ", caller.GetGroups(), " ", req.URL.Path))
	}), config)

	req := httptest.NewRequest(http.MethodGet, groupPath+"/members?limit=1", nil)
	if err := (Person{User: "oidc:alice", Groups: []string{"team:a", "team:b"}}).Apply(req); err != nil {
		t.Fatal(err)
	}
	handler.ServeHTTP(httptest.NewRecorder(), req)
	want := []string{
		"dashboard impersonate users/oidc:*", "dashboard impersonate groups/team:*", "oidc:alice list members/",
		"oidc:alice [team:a team:b system:authenticated] " + groupPath + "/members",
		"dashboard as oidc:alice " + groupPath + "/members?limit=1",
	}
	if got := slices.Concat(asked, served, audited); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestNothingOutsideTheFleetsAPIIsSentForAPerson(t *testing.T) {
	if err := (Person{User: "oidc:alice"}).Apply(httptest.NewRequest(http.MethodGet, "/api/v1/secrets", nil)); err == nil {
		t.Error("the request would have been the sender's own")
	}
}
