package server

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"

	"fleetlens.io/fleetlens/internal/fleet"
)

// reauthorizeInterval is how often the host is asked about a request that is still open. With the 10 s for which its
// answers are kept, and as long again for one to arrive, a stream ends within a minute of its caller losing the right.
const reauthorizeInterval = 20 * time.Second

// whileAuthorized ends a long-running request once the host would refuse it. A host that does not answer ends none.
func whileAuthorized(config *genericserver.Config, next http.Handler) http.Handler {
	var asking singleflight.Group // one user's streams tend to open together, and would all miss the authorizer's cache
	refused := func(attributes authorizer.Attributes) bool {
		question := fmt.Sprintf("%#v %q %q %q", attributes.GetUser(), attributes.GetVerb(), attributes.GetResource(), attributes.GetName())
		no, _, _ := asking.Do(question, func() (any, error) {
			ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
			defer cancel()
			decision, _, err := config.Authorization.Authorizer.Authorize(ctx, attributes)
			return decision != authorizer.DecisionAllow && err == nil, nil
		})
		return no.(bool)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		info, _ := apirequest.RequestInfoFrom(req.Context())
		attributes, err := filters.GetAuthorizerAttributes(req.Context())
		if err != nil || !info.IsResourceRequest || !config.LongRunningFunc(req, info) {
			next.ServeHTTP(w, req)
			return
		}
		ctx, cancel := context.WithCancelCause(req.Context())
		defer cancel(nil)
		defer time.AfterFunc(reauthorizeInterval, func() {
			for ticks := time.Tick(reauthorizeInterval); !refused(attributes); {
				select {
				case <-ticks:
				case <-ctx.Done():
					return
				}
			}
			cancel(fleet.Errorf(http.StatusForbidden, "the host no longer lets user %q use %s %q", attributes.GetUser().GetName(), info.Resource, info.Name))
		}).Stop()
		next.ServeHTTP(w, req.WithContext(ctx))
	})
}
