package server

import (
	"errors"
	"net/http"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/apiserver/pkg/util/compatibility"

	"fleetlens.io/fleetlens/internal/agent/hub"
	"fleetlens.io/fleetlens/internal/fleet"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/openapi"
)

// newGeneric returns the settings of k8s.io/apiserver that every way of running the server shares.
func newGeneric(limits Limits, f *fleet.Fleet) *genericserver.Config {
	scheme := newScheme()
	generic := genericserver.NewConfig(serializer.NewCodecFactory(scheme))
	generic.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	generic.MaxRequestBodyBytes = limits.Proxy.MaxBodyBytes
	generic.ShutdownWatchTerminationGracePeriod = time.Second
	// The host sets no time limit on a proxy subresource, and this server must agree.
	generic.LongRunningFunc = func(req *http.Request, info *apirequest.RequestInfo) bool {
		return isScopeRequest(info) || hub.IsTunnelRequest(info) || info.Verb == "watch" || strings.HasPrefix(req.URL.Path, "/debug/pprof/")
	}
	namer := openapinamer.NewDefinitionNamer(scheme)
	generic.OpenAPIConfig = genericserver.DefaultOpenAPIConfig(openapi.GetOpenAPIDefinitions, namer)
	generic.OpenAPIV3Config = genericserver.DefaultOpenAPIV3Config(openapi.GetOpenAPIDefinitions, namer)
	generic.OpenAPIConfig.Info.Title, generic.OpenAPIV3Config.Info.Title = "Fleetlens", "Fleetlens"
	// An APIService that is down breaks its host's discovery, so readiness never depends on a member.
	generic.AddReadyzChecks(healthz.NamedCheck("fleet-configured", func(*http.Request) error {
		if !f.Configured() {
			return errors.New("the configuration has not been read yet")
		}
		return nil
	}))
	return generic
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
