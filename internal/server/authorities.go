package server

import (
	"context"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	genericserver "k8s.io/apiserver/pkg/server"
)

// awaitAuthorities holds the first requests until the host's certificate authorities are known. k8s.io/apiserver
// loads them only after it has begun to serve, and until then takes everyone for anonymous: a false 403.
func awaitAuthorities(next http.Handler, config *genericserver.Config) http.Handler {
	if config.Authentication.RequestHeaderConfig == nil {
		return next
	}
	aggregator, all := config.Authentication.RequestHeaderConfig.CAContentProvider, config.SecureServing.ClientCA
	await := func(patience time.Duration, loaded func() bool) {
		_ = wait.PollUntilContextTimeout(context.Background(), 10*time.Millisecond, patience, true,
			func(context.Context) (bool, error) { return loaded(), nil })
	}
	once := sync.OnceFunc(func() {
		await(30*time.Second, func() bool { return len(aggregator.CurrentCABundleContent()) > 0 })
		// The clients' authority comes from the same ConfigMap, but a host need not have one.
		await(2*time.Second, func() bool { return len(all.CurrentCABundleContent()) > len(aggregator.CurrentCABundleContent()) })
	})
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		once()
		next.ServeHTTP(w, req)
	})
}
