package fleet

import (
	"context"
	"net/http"

	"k8s.io/apiserver/pkg/authorization/authorizer"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// OpenAuthorized is Open for a request that names its scope in its body, where the host has not seen it. It asks
// the host whether the request's user could use the scope's own URL with that verb.
func (f *Fleet) OpenAuthorized(ctx context.Context, host authorizer.Authorizer, scope, verb string) (*Caller, error) {
	user, err := User(ctx)
	if err != nil {
		return nil, err
	}
	decision, _, err := host.Authorize(ctx, authorizer.AttributesRecord{
		User: user, Verb: verb, ResourceRequest: true, APIGroup: searchv1alpha1.GroupName,
		APIVersion: searchv1alpha1.SchemeGroupVersion.Version, Resource: "proxying", Subresource: "proxy", Name: scope,
	})
	switch {
	case decision == authorizer.DecisionAllow:
		return f.Open(ctx, scope)
	case err != nil:
		return nil, RetryLater("the host did not say whether you may use scope %q: %v", scope, err)
	}
	return nil, Errorf(http.StatusForbidden, "user %q cannot %s resource \"proxying/proxy\" named %q in API group %q: ask for that on the host, or name another scope",
		user.GetName(), verb, scope, searchv1alpha1.GroupName)
}
