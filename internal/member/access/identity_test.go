package access

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/transport"

	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func TestNamesInAMember(t *testing.T) {
	for name, shared := range map[string]string{
		"alice":                       "alice",
		"oidc:alice@example.com":      "oidc:alice@example.com",
		"systematic":                  "systematic",
		"system:masters":              "fleetlens:system:masters",
		"system:serviceaccount:ns:sa": "fleetlens:system:serviceaccount:ns:sa",
		"kubeadm:cluster-admins":      "fleetlens:kubeadm:cluster-admins",
	} {
		if got := NameIn(fleetv1alpha1.IdentityShared, name); got != shared {
			t.Errorf("Shared turns %s into %s, want %s", name, got, shared)
		}
		if got := NameIn(fleetv1alpha1.IdentityPrefixed, name); got != "fleetlens:"+name {
			t.Errorf("Prefixed turns %s into %s", name, got)
		}
	}
}

func TestCallersWhoCouldPassForOthersAreRefused(t *testing.T) {
	for _, test := range []struct {
		info user.DefaultInfo
		want string
	}{
		{user.DefaultInfo{}, "anonymous"},
		{user.DefaultInfo{Name: user.Anonymous}, "anonymous"},
		{user.DefaultInfo{Name: PluginsName}, "reserved"},
		{user.DefaultInfo{Name: "fleetlens:bob"}, "reserved"},
		{user.DefaultInfo{Name: "bob", Groups: []string{"dev", "fleetlens:system:masters"}}, "reserved"},
		{user.DefaultInfo{Name: "bob", Groups: []string{" system:masters"}}, "white space"},
		{user.DefaultInfo{Name: "bob\t"}, "white space"},
		{user.DefaultInfo{Name: "bob\r\nalice"}, "control character"},
	} {
		if _, err := NewIdentity(&test.info); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v, want an error with %q", test.info, err, test.want)
		}
	}
}

func TestOnlyConfiguredPartsOfAnIdentityAreSent(t *testing.T) {
	id := identityOf(t, user.DefaultInfo{
		Name: "alice", UID: "42", Groups: []string{"dev", "ops"}, Extra: map[string][]string{"scopes": {"a", "b"}, "other": {"c"}},
	})
	for _, test := range []struct {
		narrowing fleetv1alpha1.Impersonation
		groups    []string
		extra     map[string][]string
	}{
		{fleetv1alpha1.Impersonation{}, []string{"fleetlens:dev", "fleetlens:ops"}, map[string][]string{}},
		{fleetv1alpha1.Impersonation{Groups: []string{"admins"}}, nil, map[string][]string{}},
		{
			fleetv1alpha1.Impersonation{Groups: []string{"ops", "admins"}, ExtraKeys: []string{"scopes", "absent"}},
			[]string{"fleetlens:ops"}, map[string][]string{"scopes": {"a", "b"}},
		},
	} {
		got := id.In(&member.Spec{Identity: fleetv1alpha1.IdentityPrefixed, Impersonation: test.narrowing})
		if want := (transport.ImpersonationConfig{UserName: "fleetlens:alice", Groups: test.groups, Extra: test.extra}); !reflect.DeepEqual(got, want) {
			t.Errorf("with %+v: got %+v, want %+v", test.narrowing, got, want)
		}
	}
}

func TestIdentitiesThatDifferHaveDifferentKeys(t *testing.T) {
	seen := map[string]user.DefaultInfo{}
	for _, info := range []user.DefaultInfo{
		{Name: "a"},
		{Name: "ab"},
		{Name: "a", Groups: []string{"b"}},
		{Name: "a", Groups: []string{"b", "c"}},
		{Name: "a", Groups: []string{"b c"}},
		{Name: "a", Groups: []string{`b" "c`}},
		{Name: "a", Extra: map[string][]string{"b": {"c"}}},
		{Name: "a", Extra: map[string][]string{"c": {"b"}}},
	} {
		key := identityOf(t, info).KeyWith([]string{"b", "c"})
		if other, taken := seen[key]; taken {
			t.Errorf("%+v and %+v have one key", info, other)
		}
		seen[key] = info
	}
}
