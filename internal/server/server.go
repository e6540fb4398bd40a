// Package server turns flags into a running API server. It is the only package that knows all the others.
package server

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/component-base/metrics/legacyregistry"

	"fleetlens.io/fleetlens/internal/api/members"
	"fleetlens.io/fleetlens/internal/api/nodepatch"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/server/tlsbatch"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/openapi"
	"fleetlens.io/fleetlens/pkg/proxy"
	"fleetlens.io/fleetlens/pkg/search"
)

// Config is a server that has yet to be run. The ways of running one differ only in how they fill it in.
type Config struct {
	Generic *genericserver.Config
	Fleet   *fleet.Fleet
	// Storage is the resources of the aggregated group, by name.
	Storage map[string]rest.Storage
	// Handlers are further paths of the secure port, behind the standard filters.
	Handlers map[string]http.Handler
	// Tasks run for as long as the server has requests to finish. One of them must configure the fleet.
	Tasks []func(context.Context)
	// LeaderTasks write to the host or the members of their own accord, so only one process may run them at a time.
	// Each must return when its context ends, and may then be run again, so it keeps nothing between runs.
	LeaderTasks []func(context.Context)

	limits Limits
	scheme *runtime.Scheme
	codecs serializer.CodecFactory
	// replication is empty in a process that serves alone.
	replication replication
}

func newConfig(limits Limits, options fleet.Options) *Config {
	options.Ingester, limits.Proxy.Send = limits.ingest(), nodepatch.Send
	c := &Config{Fleet: fleet.New(options), Handlers: map[string]http.Handler{}, limits: limits, scheme: newScheme()}
	c.Tasks = append(c.Tasks, fitMemory, c.Fleet.Run)
	c.Storage = map[string]rest.Storage{"members": members.New(c.Fleet)}
	c.codecs = serializer.NewCodecFactory(c.scheme)

	generic := genericserver.NewConfig(c.codecs)
	generic.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	generic.MaxRequestBodyBytes = limits.Proxy.MaxBodyBytes
	generic.ShutdownWatchTerminationGracePeriod = time.Second
	// The host sets no time limit on a proxy subresource, and this server must agree.
	generic.LongRunningFunc = func(req *http.Request, info *apirequest.RequestInfo) bool {
		return isScopeRequest(info) || info.Verb == "watch" || strings.HasPrefix(req.URL.Path, "/debug/pprof/")
	}
	namer := openapinamer.NewDefinitionNamer(c.scheme)
	generic.OpenAPIConfig = genericserver.DefaultOpenAPIConfig(openapi.GetOpenAPIDefinitions, namer)
	generic.OpenAPIV3Config = genericserver.DefaultOpenAPIV3Config(openapi.GetOpenAPIDefinitions, namer)
	generic.OpenAPIConfig.Info.Title, generic.OpenAPIV3Config.Info.Title = "Fleetlens", "Fleetlens"
	// An APIService that is down breaks its host's discovery, so readiness never depends on a member.
	generic.AddReadyzChecks(healthz.NamedCheck("fleet-configured", func(*http.Request) error {
		if !c.Fleet.Configured() {
			return errors.New("the configuration has not been read yet")
		}
		return nil
	}))
	c.Generic = generic
	return c
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(searchv1alpha1.AddToScheme(scheme))
	// With one version and nothing stored, the served types are their own internal ones.
	internal := schema.GroupVersion{Group: searchv1alpha1.GroupName, Version: runtime.APIVersionInternal}
	for _, t := range scheme.KnownTypes(searchv1alpha1.SchemeGroupVersion) {
		if t.PkgPath() == reflect.TypeFor[searchv1alpha1.Member]().PkgPath() {
			scheme.AddKnownTypes(internal, reflect.New(t).Interface().(runtime.Object))
		}
	}
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	return scheme
}

// isScopeRequest goes by what was authorized, so that no other path can reach a scope.
func isScopeRequest(info *apirequest.RequestInfo) bool {
	return info.IsResourceRequest && info.APIGroup == searchv1alpha1.GroupName && info.Resource == "proxying" &&
		info.Subresource == "proxy" && info.Namespace == ""
}

// Run serves until ctx ends, and then until the requests in flight have ended.
func (c *Config) Run(ctx context.Context) error {
	streaming, endStreams := context.WithCancel(context.WithoutCancel(ctx))
	defer endStreams()
	server, err := c.build(proxy.New(streaming, c.Fleet, c.limits.Proxy))
	if err != nil {
		return err
	}
	if err := legacyregistry.CustomRegister(newMemberMetrics(c.Fleet)); err != nil {
		return err
	}
	if ctx, err = c.replicate(ctx, server); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(c.Generic.ShutdownDelayDuration, endStreams) })()

	working, endTasks := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer endTasks()
	for _, task := range slices.Concat(c.Tasks, c.LeaderTasks) {
		tasks.Go(func() { task(working) })
	}
	return server.PrepareRun().RunWithContext(ctx)
}

func (c *Config) build(scopes http.Handler) (*genericserver.GenericAPIServer, error) {
	// A scope is a plain handler behind the standard filters: a rest.Connecter would refuse ?dryRun.
	c.Generic.BuildHandlerChainFunc = func(api http.Handler, config *genericserver.Config) http.Handler {
		chain := genericserver.DefaultBuildHandlerChain(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if info, ok := apirequest.RequestInfoFrom(req.Context()); ok && isScopeRequest(info) {
				scopes.ServeHTTP(w, req)
			} else {
				api.ServeHTTP(w, req)
			}
		}), config)
		return awaitAuthorities(chain, config)
	}
	c.Generic.SecureServing.Listener = tlsbatch.Listener{Listener: c.Generic.SecureServing.Listener}
	server, err := c.Generic.Complete(nil).New("fleetlens", genericserver.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	for path, handler := range c.Handlers {
		server.Handler.NonGoRestfulMux.UnlistedHandle(path, handler)
	}
	c.Storage["nodepatches"] = nodepatch.NewStorage(c.Fleet, c.Generic.Authorization.Authorizer)
	c.Storage["queries"] = search.New(c.Fleet, c.Generic.Authorization.Authorizer)
	group := genericserver.NewDefaultAPIGroupInfo(searchv1alpha1.GroupName, c.scheme, metav1.ParameterCodec, c.codecs)
	group.PrioritizedVersions = []schema.GroupVersion{searchv1alpha1.SchemeGroupVersion}
	group.VersionedResourcesStorageMap[searchv1alpha1.SchemeGroupVersion.Version] = c.Storage
	return server, server.InstallAPIGroup(&group)
}
