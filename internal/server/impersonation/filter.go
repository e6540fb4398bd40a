package impersonation

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"

	"fleetlens.io/fleetlens/internal/fleet"
)

const verb = "impersonate"

// resources are all that can be used as a person. Relays and tunnels are not among them.
var resources = []string{"members", "queries", "proxying"}

// claim is what a request on the route asks for. Nothing in it holds until it has been authorized.
type claim struct {
	Person
	// prefix is the one in the path, by which the host has authorized the request.
	prefix string
	// The authorizer sets one of these: whom the request is made as, or why the claim is refused.
	caller  user.Info
	refusal error
}

type claimKey struct{}

// BuildHandlerChain is the standard chain of filters, with the route. A request on the route passes the filters as the
// request that it wraps, so it gets that one's time limit and audit record. It is authenticated as its sender, and
// then authorized as its person.
func BuildHandlerChain(next http.Handler, config *genericserver.Config) http.Handler {
	host, standard := config.Authorization.Authorizer, *config
	standard.Authorization.Authorizer = authorizer.AuthorizerFunc(func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		// The host is still asked about any Impersonate-* header as it stands.
		if c, isClaimed := ctx.Value(claimKey{}).(*claim); isClaimed && !strings.HasPrefix(a.GetVerb(), verb) {
			return c.authorize(ctx, host, a)
		}
		return host.Authorize(ctx, a)
	})
	return unwrap(genericserver.DefaultBuildHandlerChain(asPerson(config, next), &standard))
}

// unwrap takes the route off a request's path, and puts its claim in the context.
func unwrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !strings.HasPrefix(req.URL.Path, routePath) {
			next.ServeHTTP(w, req)
			return
		}
		// The path stays escaped, since a scope refuses %2F.
		prefix, rest, _ := strings.Cut(strings.TrimPrefix(req.URL.EscapedPath(), routePath), "/")
		if inner, isProxy := strings.CutPrefix(rest, "proxy/"); isProxy {
			c := &claim{
				Person:  Person{User: req.Header.Get(userHeader), Groups: req.Header.Values(groupHeader)},
				refusal: fleet.Errorf(http.StatusForbidden, "the request has not been authorized"),
			}
			req = req.Clone(context.WithValue(req.Context(), claimKey{}, c))
			req.URL.RawPath = groupPath + "/" + inner
			// EscapedPath returns nothing that cannot be unescaped.
			req.URL.Path, _ = url.PathUnescape(req.URL.RawPath)
			c.prefix, _ = url.PathUnescape(prefix)
		}
		next.ServeHTTP(w, req)
	})
}

// authorize decides a request that has a claim, for the standard filter, which audits the decision and writes any 403.
func (c *claim) authorize(ctx context.Context, host authorizer.Authorizer, a authorizer.Attributes) (authorizer.Decision, string, error) {
	if c.refusal = c.check(ctx, host); c.refusal != nil {
		// The filter has no other answer than 403 and 500, so asPerson writes this one. An audit keeps the first decision.
		audit.AddAuditAnnotation(ctx, "authorization.k8s.io/decision", "forbid")
		return authorizer.DecisionAllow, c.refusal.Error(), nil
	}
	asked, isRecord := a.(*authorizer.AttributesRecord)
	if !isRecord {
		return authorizer.DecisionDeny, "", fmt.Errorf("the request's attributes are a %T", a)
	}
	c.caller = &user.DefaultInfo{Name: c.User, Groups: append(slices.Clone(c.Groups), user.AllAuthenticated)}
	audit.LogImpersonatedUser(ctx, c.caller, "")
	asked.User = c.caller // in the filter's own record, so that its 403 names the person
	return host.Authorize(ctx, asked)
}

// asPerson replaces the sender of a request that has a claim with its person.
func asPerson(config *genericserver.Config, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch c, isClaimed := req.Context().Value(claimKey{}).(*claim); {
		case !isClaimed:
			next.ServeHTTP(w, req)
		case c.caller == nil:
			responsewriters.ErrorNegotiated(c.refusal, config.Serializer, schema.GroupVersion{Version: "v1"}, w, req)
		default:
			next.ServeHTTP(w, req.WithContext(apirequest.WithUser(req.Context(), c.caller)))
		}
	})
}

// check refuses a claim that is malformed, or that its sender has no right to.
//
// The right is to impersonate the user or the group whose name is the prefix and a star, such as "oidc:*". The host
// takes that name literally, so there it is worth nothing. The route's own rule would not be enough, since every role
// that may get all resources has it.
func (c *claim) check(ctx context.Context, host authorizer.Authorizer) error {
	if c.prefix != prefixOf(c.User) {
		return fleet.Errorf(http.StatusBadRequest, "the header %s must name a user whose prefix is %.70q", userHeader, c.prefix)
	}
	if err := c.Check(); err != nil {
		return fleet.Errorf(http.StatusBadRequest, "%v", err)
	}
	if info, ok := apirequest.RequestInfoFrom(ctx); !ok || !slices.Contains(resources, info.Resource) {
		return fleet.Errorf(http.StatusNotFound, "only %s can be used as another person", strings.Join(resources, ", "))
	}
	sender, err := fleet.User(ctx)
	if err != nil {
		return err
	}
	if err := mayImpersonate(ctx, host, sender, "users", c.prefix); err != nil {
		return err
	}
	for _, prefix := range c.groupPrefixes() {
		if err := mayImpersonate(ctx, host, sender, "groups", prefix); err != nil {
			return err
		}
	}
	return nil
}

func mayImpersonate(ctx context.Context, host authorizer.Authorizer, sender user.Info, resource, prefix string) error {
	name := prefix + "*"
	decision, _, err := host.Authorize(ctx, authorizer.AttributesRecord{
		User: sender, Verb: verb, ResourceRequest: true, APIVersion: "v1", Resource: resource, Name: name,
	})
	switch {
	case decision == authorizer.DecisionAllow:
		return nil
	case err != nil:
		return fleet.RetryLater("the host did not say whether user %q may impersonate: %v", sender.GetName(), err)
	}
	return fleet.Errorf(http.StatusForbidden, "user %q cannot impersonate resource %q named %q on the host", sender.GetName(), resource, name)
}
