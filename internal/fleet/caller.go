package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/warning"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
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
	// outside are the other members.
	outside []*member.Member
	// reconfigured is closed once the scope or its members may have changed.
	reconfigured <-chan struct{}
}

// Open returns a user's view of a scope. Whether they may use the scope is for the host to have decided.
func (f *Fleet) Open(scopeName string, u user.Info) (*Caller, error) {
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
	all := f.Inventory.Members()
	if c.Direct = member.Find(all, scopeName); c.Direct != nil {
		c.Scope = config.Scope{Name: scopeName, ReadOnly: f.options.ReadOnly}
	} else if c.Scope = (*f.scopes.Load())[scopeName]; c.Scope.Name == "" {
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

// Member returns the scope's member of that name, or nil.
func (c *Caller) Member(name string) *member.Member { return member.Find(c.Members, name) }

// Names tells which suffixes name a member of the scope.
func (c *Caller) Names() rewrite.Members {
	return func(name string) bool { return c.Member(name) != nil }
}

// MayChange returns an error unless the scope, and the member's write policy, let a change or a connection reach
// it. named says whether the caller named the member; name is the object's, for the message.
func (c *Caller) MayChange(m *member.Member, named bool, name string) error {
	if err := c.Writable(); err != nil {
		return err
	}
	switch m.Spec().Writes {
	case fleetv1alpha1.WritesNone:
		return Errorf(http.StatusForbidden, "cluster %s takes no writes through the fleet: its spec.writes is None", m.Name)
	case fleetv1alpha1.WritesNamed:
		if !named {
			return Errorf(http.StatusForbidden, "cluster %s takes only writes that name it: use %s", m.Name, rewrite.Join(name, m.Name))
		}
	}
	return nil
}

// Writable returns an error if the scope is read-only.
func (c *Caller) Writable() error {
	if c.Scope.ReadOnly {
		return Errorf(http.StatusForbidden, "scope %q is read-only: it refuses writes, exec, attach, port-forward and proxy", c.Scope.Name)
	}
	return nil
}

// Send sends a request to a member as the caller, once. An error is a Status that names the member.
func (c *Caller) Send(m *member.Member, req *http.Request) (*http.Response, error) {
	if m.Health().Connecting() {
		c.awaitCatalog(req.Context(), m)
	}
	resp, err := c.Identity.Send(m, req)
	switch {
	case err == nil && resp.StatusCode == http.StatusUnauthorized && resp.Header.Get("Content-Type") == "application/json":
		// Passed on, this would send the caller to log in again, which cannot help.
		_ = resp.Body.Close()
		return nil, Errorf(http.StatusServiceUnavailable, "cluster %s rejects the fleet's credentials", m.Name)
	case err == nil:
		return resp, nil
	case errors.As(err, new(*http.MaxBytesError)), apierrors.IsBadRequest(err):
		return nil, err
	}
	return nil, Unanswered(m, req.Method, err)
}

// Unanswered is the error for a request that a member did not answer, or not in full. It has no Retry-After,
// which would make clients send a write a second time.
func Unanswered(m *member.Member, method string, err error) error {
	if dial, ok := errors.AsType[*net.OpError](err); errors.Is(err, member.ErrNotSent) || ok && dial.Op == "dial" {
		return Errorf(http.StatusServiceUnavailable, "cluster %s is unavailable: %v", m.Name, err)
	}
	if problem := m.Health().Problem; problem != nil {
		err = problem
	}
	if method == http.MethodGet {
		return Errorf(http.StatusServiceUnavailable, "cluster %s did not answer: %v", m.Name, err)
	}
	return UncertainError{Errorf(http.StatusServiceUnavailable, "cluster %s did not answer, and may or may not have made the change: %v", m.Name, err)}
}

// UncertainError is the error of a write that was sent and not answered.
type UncertainError struct{ *apierrors.StatusError }

// Errorf returns a Status error with the reason that goes with its code.
func Errorf(code int, format string, args ...any) *apierrors.StatusError {
	reason := metav1.StatusReason(strings.ReplaceAll(http.StatusText(code), " ", ""))
	if code == http.StatusGone {
		reason = metav1.StatusReasonExpired
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: int32(code), Reason: reason, Message: fmt.Sprintf(format, args...),
	}}
}

// RetryLater returns a 503 that clients retry by themselves. It is only for requests that changed nothing.
func RetryLater(format string, args ...any) error {
	err := Errorf(http.StatusServiceUnavailable, format, args...)
	err.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	return err
}

// maxWarnings bounds a reply's headers when much of a large fleet is down.
const maxWarnings = 12

// Warn adds Warning headers to the reply that ctx belongs to.
func Warn(ctx context.Context, warnings ...string) {
	if more := len(warnings) - maxWarnings; more > 0 {
		warnings = append(slices.Clone(warnings[:maxWarnings]), fmt.Sprintf("and %d more: see the fleet's members", more))
	}
	for _, text := range warnings {
		// A warning with a control character would be dropped, and these quote what members say.
		warning.AddWarning(ctx, "", strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, text))
	}
}
