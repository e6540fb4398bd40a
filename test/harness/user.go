package harness

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// User is someone whom the host knows by a client certificate.
type User struct {
	Name   string
	Groups []string

	fleet  *Fleet
	config *rest.Config
}

// User makes a user with no rights.
func (f *Fleet) User(name string, groups ...string) *User {
	return &User{Name: name, Groups: groups, fleet: f, config: f.Host.ConfigAs(name, groups...)}
}

// Admin makes a user who is cluster-admin on the host and, under the prefixed name, in each of Members.
func (f *Fleet) Admin(ctx context.Context, name string) (*User, error) {
	u := f.User(name)
	if _, err := f.Host.GrantRole(ctx, UserSubject(name), "", "cluster-admin"); err != nil {
		return nil, err
	}
	for _, m := range f.Members {
		if _, err := m.GrantRole(ctx, u.Prefixed(), "", "cluster-admin"); err != nil {
			return nil, err
		}
	}
	return u, nil
}

// Prefixed is who the user is in a member with the default identity mode.
func (u *User) Prefixed() rbacv1.Subject {
	return UserSubject(fleetv1alpha1.IdentityPrefix + u.Name)
}

// AllowScopes lets the user use the named scopes and members' own URLs, or with no names all of them.
func (u *User) AllowScopes(ctx context.Context, scopes ...string) (*Grant, error) {
	return u.fleet.Host.Grant(ctx, UserSubject(u.Name), "", Rule("*", searchv1alpha1.GroupName, "proxying/proxy", scopes...))
}

// Allow gives rules to the user's prefixed name in a member, in a namespace or with "" in all.
func (u *User) Allow(ctx context.Context, m *Member, namespace string, rules ...rbacv1.PolicyRule) (*Grant, error) {
	return m.Grant(ctx, u.Prefixed(), namespace, rules...)
}

// HostConfig reaches the host itself.
func (u *User) HostConfig() *rest.Config {
	return rest.CopyConfig(u.config)
}

// Config reaches a scope through the host's aggregator.
func (u *User) Config(scope string) *rest.Config {
	config := u.HostConfig()
	config.Host += searchv1alpha1.ScopePath(scope)
	return config
}

// DirectConfig reaches a scope at the server's own port, past the aggregator.
func (u *User) DirectConfig(scope string) *rest.Config {
	config := u.HostConfig()
	config.Host = u.fleet.Server.URL() + searchv1alpha1.ScopePath(scope)
	return config
}

// Client is a typed client for a scope.
func (u *User) Client(scope string) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(u.Config(scope))
}

// Dynamic is a dynamic client for a scope.
func (u *User) Dynamic(scope string) dynamic.Interface {
	return dynamic.NewForConfigOrDie(u.Config(scope))
}

// Kubectl runs kubectl against a scope.
func (u *User) Kubectl(scope string) *Kubectl {
	return u.fleet.Kubectl(u.Config(scope))
}

// Kubeconfig writes a kubeconfig for a scope, and returns its path.
func (u *User) Kubeconfig(scope string) (string, error) {
	return u.Kubectl(scope).Kubeconfig()
}
