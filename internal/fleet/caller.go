package fleet

import (
	"cmp"
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/object/rewrite"
)

// Caller is one user in one scope, for the length of a request.
type Caller struct {
	Scope    config.Scope
	Identity access.Identity
	// Members are those that the scope reaches, by name. To this caller no others exist.
	Members []*member.Member
	// Direct is set if the scope is a member's own.
	Direct *member.Member

	fleet *Fleet
	// at is the time that the caller looks back to, or zero for the present.
	at time.Time
	// named is the member that the caller has named, if any.
	named *member.Member
	// picked, if set, are the only members that a personal fleet has contacted for the request.
	picked []*member.Member
	// outside are the other members.
	outside []*member.Member
	// reconfigured is closed once the scope or its members may have changed.
	reconfigured <-chan struct{}
}

// User returns the user of a request.
func User(ctx context.Context) (user.Info, error) {
	u, ok := apirequest.UserFrom(ctx)
	if !ok {
		return nil, apierrors.NewUnauthorized("the request has no user")
	}
	return u, nil
}

// Open returns a scope as the request's user meets it. Whether they may use the scope is for the host to have decided.
func (f *Fleet) Open(ctx context.Context, scopeName string) (*Caller, error) {
	u, err := User(ctx)
	if err != nil {
		return nil, err
	}
	id, err := access.NewIdentity(u)
	if err != nil {
		return nil, Errorf(http.StatusForbidden, "%v", err)
	}
	return f.open(scopeName, id)
}

func (f *Fleet) open(scopeName string, id access.Identity) (*Caller, error) {
	if !f.Configured() {
		return nil, RetryLater("the server is starting, and does not know its members yet")
	}
	c := &Caller{Identity: id, fleet: f, reconfigured: f.reconfigured.Changed()}
	all := f.inventory.Members()
	scopeName = cmp.Or((*f.aliases.Load())[scopeName], scopeName)
	c.Direct, c.Scope = member.Find(all, scopeName), (*f.scopes.Load())[scopeName]
	if c.Direct != nil {
		c.Scope = config.Scope{Name: scopeName, ReadOnly: f.options.ReadOnly}
	} else if c.Scope.Name == "" {
		return nil, Errorf(http.StatusNotFound, "%q is neither a scope nor a member of this fleet", scopeName)
	}
	for _, m := range all {
		if m == c.Direct || c.Direct == nil && c.Scope.Targets.Matches(m.Spec()) {
			c.Members = append(c.Members, m)
		} else {
			c.outside = append(c.outside, m)
		}
	}
	return c, nil
}

// WhileInScope returns a context for a stream to a member. It ends, with a cause that says why, once the scope is
// gone, no longer has the member or, for a stream that can change things, has become read-only.
func (c *Caller) WhileInScope(ctx context.Context, m *member.Member, changes bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for now, err := c, error(nil); ; {
			select {
			case <-now.reconfigured:
			case <-ctx.Done():
				return
			}
			now, err = c.fleet.open(c.Scope.Name, c.Identity)
			if err != nil || now.Member(m.Name) != m || changes && now.Scope.ReadOnly {
				cancel(Errorf(http.StatusForbidden, "scope %q no longer allows this in cluster %s", c.Scope.Name, m.Name))
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Member returns the scope's member of that name, or nil.
func (c *Caller) Member(name string) *member.Member { return member.Find(c.Members, name) }

// Names tells which suffixes name a member of the scope.
func (c *Caller) Names() rewrite.Members {
	return func(name string) bool { return c.Member(name) != nil }
}
