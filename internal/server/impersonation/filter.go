package impersonation

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"

	"fleetlens.io/fleetlens/internal/fleet"
)

const verb = "impersonate"

// resources are all that can be used as a person. Relays and tunnels are not among them.
var resources = []string{"members", "queries", "proxying"}

// claim is what a request on the route asks for. Nothing in it has been checked.
type claim struct {
	Person
	// prefix is the one in the path, by which the host has authorized the request.
	prefix string
}

type claimKey struct{}

// BuildHandlerChain is the standard chain of filters, with the route. A request on the route passes the filters as the
// request that it wraps, so it gets that one's time limit and audit record. It is authenticated as its sender, and
// then authorized as its person.
func BuildHandlerChain(next http.Handler, config *genericserver.Config) http.Handler {
	host, standard := config.Authorization.Authorizer, *config
	standard.Authorization.Authorizer = authorizer.AuthorizerFunc(func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		// The standard filter would ask about the sender, so asPerson authorizes in its place. The host is still asked
		// about any Impersonate-* header.
		if ctx.Value(claimKey{}) != nil && !strings.HasPrefix(a.GetVerb(), verb) {
			return authorizer.DecisionAllow, "", nil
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
			c := &claim{Person: Person{User: req.Header.Get(userHeader), Groups: req.Header.Values(groupHeader)}}
			req = req.Clone(context.WithValue(req.Context(), claimKey{}, c))
			req.URL.RawPath = groupPath + "/" + inner
			// EscapedPath returns nothing that cannot be unescaped.
			req.URL.Path, _ = url.PathUnescape(req.URL.RawPath)
			c.prefix, _ = url.PathUnescape(prefix)
		}
		next.ServeHTTP(w, req)
	})
}

// asPerson replaces the sender of a request that has a claim with its person, and authorizes the request as theirs.
func asPerson(config *genericserver.Config, next http.Handler) http.Handler {
	host := config.Authorization.Authorizer
	authorized := filters.WithAuthorization(next, host, config.Serializer)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		ctx := req.Context()
		c, isClaimed := ctx.Value(claimKey{}).(*claim)
		if !isClaimed {
			next.ServeHTTP(w, req)
			return
		}
		if err := c.check(ctx, host); err != nil {
			responsewriters.ErrorNegotiated(err, config.Serializer, schema.GroupVersion{Version: "v1"}, w, req)
			return
		}
		person := &user.DefaultInfo{Name: c.User, Groups: append(slices.Clone(c.Groups), user.AllAuthenticated)}
		audit.LogImpersonatedUser(ctx, person, "")
		authorized.ServeHTTP(w, req.WithContext(apirequest.WithUser(ctx, person)))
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
