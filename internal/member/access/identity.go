// Package access works out who a caller is in a member, and asks the member what they may read.
package access

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/transport"

	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Identity is a caller, as the host knows them.
type Identity struct {
	user.Info
	key string
}

// NewIdentity refuses callers who could pass for someone else in a member.
func NewIdentity(u user.Info) (Identity, error) {
	if u.GetName() == "" || u.GetName() == user.Anonymous {
		return Identity{}, errors.New("anonymous callers cannot use the fleet")
	}
	if isOwn(u.GetName()) {
		return Identity{}, fmt.Errorf("the user name %q is reserved for the server itself", u.GetName())
	}
	for _, name := range append([]string{u.GetName()}, u.GetGroups()...) {
		if strings.HasPrefix(name, fleetv1alpha1.IdentityPrefix) {
			return Identity{}, fmt.Errorf("%q starts with %q, which is reserved for the fleet's identities in its members",
				name, fleetv1alpha1.IdentityPrefix)
		}
		// HTTP trims a header's value, which would make " system:masters" another group.
		if strings.TrimSpace(name) != name || strings.ContainsFunc(name, unicode.IsControl) {
			return Identity{}, fmt.Errorf("%q has a control character, or white space at one end, and cannot be sent to a member", name)
		}
	}
	return Identity{Info: u, key: fmt.Sprintf("%q%q", u.GetName(), slices.Sorted(slices.Values(u.GetGroups())))}, nil
}

// Key identifies the caller's name and groups. It leaves out the UID and the extras, which change with each token.
func (id Identity) Key() string { return id.key }

// KeyWith is Key, with the extras that are sent to a member. Two callers with one such key are the same there.
func (id Identity) KeyWith(extraKeys []string) string {
	key := id.key
	for _, name := range extraKeys {
		if values := id.GetExtra()[name]; len(values) > 0 {
			key += fmt.Sprintf("%q%q", name, values)
		}
	}
	return key
}

// NameIn returns what a user or group of the host is called in a member.
func NameIn(mode fleetv1alpha1.IdentityMode, name string) string {
	// Even with a shared identity provider, these names are the host's own, and the member has others like them.
	if mode == fleetv1alpha1.IdentityShared && !strings.HasPrefix(name, "system:") && !strings.HasPrefix(name, "kubeadm:") {
		return name
	}
	return fleetv1alpha1.IdentityPrefix + name
}

// In returns who the caller is in a member. The UID is never sent, and of the extras only those that are asked
// for: each needs a grant of its own in the member, and hosts add them unasked.
func (id Identity) In(spec *member.Spec) transport.ImpersonationConfig {
	as := transport.ImpersonationConfig{UserName: NameIn(spec.Identity, id.GetName()), Extra: map[string][]string{}}
	for _, group := range id.GetGroups() {
		if only := spec.Impersonation.Groups; len(only) == 0 || slices.Contains(only, group) {
			as.Groups = append(as.Groups, NameIn(spec.Identity, group))
		}
	}
	for _, key := range spec.Impersonation.ExtraKeys {
		if values := id.GetExtra()[key]; len(values) > 0 {
			as.Extra[key] = values
		}
	}
	return as
}

// Describe says who the caller is in a member, for a message.
func (id Identity) Describe(spec *member.Spec) string {
	if spec.Identity == "" {
		return "its context's user"
	}
	return fmt.Sprintf("user %q", NameIn(spec.Identity, id.GetName()))
}
