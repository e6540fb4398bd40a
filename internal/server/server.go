// Package server turns flags into a running API server. It is the only package that knows all the others.
package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/metrics/legacyregistry"

	"fleetlens.io/fleetlens/internal/agent/hub"
	"fleetlens.io/fleetlens/internal/api/members"
	"fleetlens.io/fleetlens/internal/api/nodepatch"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/server/impersonation"
	"fleetlens.io/fleetlens/internal/server/tlsbatch"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/proxy"
	"fleetlens.io/fleetlens/pkg/search"
)

// Config is a server that has yet to be run. The Complete of each way of running one fills it in, and nothing
// changes it after that.
type Config struct {
	Generic *genericserver.Config
	Fleet   *fleet.Fleet
	Proxy   proxy.Options
	// Handlers are further paths of the secure port, behind the standard filters.
	Handlers map[string]http.Handler
	// Tasks run for as long as the server has requests to finish.
	Tasks []task
	// LeaderTasks write to the host or the members of their own accord, so only one process may run them at a time.
	// Each must return when its context ends, and may then be run again, so it keeps nothing between runs.
	LeaderTasks []task
	// replication is nil in a process that serves alone.
	replication *replication
	// agents is nil in a server without a host.
	agents *hub.Hub
	// history is nil if nothing is recorded.
	history *history.Recorder
	// minGarbage is for fitMemory.
	minGarbage uint64
}

type task = func(context.Context)

// Run serves until ctx ends, and then until the requests in flight have ended.
func (c *Config) Run(ctx context.Context) error {
	streaming, endStreams := context.WithCancel(context.WithoutCancel(ctx))
	defer endStreams()
	server, err := c.build(proxy.New(streaming, c.Fleet, c.Proxy))
	if err != nil {
		return err
	}
	if err := legacyregistry.CustomRegister(newMemberMetrics(fleet.Privilege(c.Fleet), c.agents)); err != nil {
		return err
	}
	if c.history != nil {
		if err := legacyregistry.CustomRegister(newHistoryMetrics(c.history)); err != nil {
			return err
		}
	}
	leading := c.LeaderTasks
	if c.replication != nil {
		ctx, leading, err = c.replication.elect(ctx, server, c.LeaderTasks)
	} else {
		err = takeSecurePort(server)
	}
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(c.Generic.ShutdownDelayDuration, endStreams) })()

	working, endTasks := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer endTasks()
	for _, task := range slices.Concat([]task{func(ctx context.Context) { fitMemory(ctx, c.minGarbage) }, c.Fleet.Run}, c.Tasks, leading) {
		tasks.Go(func() { task(working) })
	}
	return server.PrepareRun().RunWithContext(ctx)
}

// build makes the generic server, with the scopes and the resources of the aggregated group.
func (c *Config) build(scopes http.Handler) (*genericserver.GenericAPIServer, error) {
	// A scope is a plain handler behind the standard filters: a rest.Connecter would refuse ?dryRun.
	c.Generic.BuildHandlerChainFunc = func(api http.Handler, config *genericserver.Config) http.Handler {
		var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if info, ok := apirequest.RequestInfoFrom(req.Context()); ok && isScopeRequest(info) {
				scopes.ServeHTTP(w, req)
			} else {
				api.ServeHTTP(w, req)
			}
		})
		chain := genericserver.DefaultBuildHandlerChain
		if c.agents != nil { // a server without a host has one user, and so nobody to impersonate
			handler = c.agents.Handler(config.Authorization.Authorizer, c.recheck, handler)
			chain = impersonation.BuildHandlerChain
		}
		return awaitAuthorities(chain(whileAuthorized(config, handler), config), config)
	}
	c.Generic.SecureServing.Listener = tlsbatch.Listener{Listener: c.Generic.SecureServing.Listener}
	server, err := c.Generic.Complete(nil).New("fleetlens", genericserver.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	for path, handler := range c.Handlers {
		server.Handler.NonGoRestfulMux.UnlistedHandle(path, handler)
	}
	scheme, host := newScheme(), c.Generic.Authorization.Authorizer
	group := genericserver.NewDefaultAPIGroupInfo(searchv1alpha1.GroupName, scheme, metav1.ParameterCodec, serializer.NewCodecFactory(scheme))
	group.PrioritizedVersions = []schema.GroupVersion{searchv1alpha1.SchemeGroupVersion}
	group.VersionedResourcesStorageMap[searchv1alpha1.SchemeGroupVersion.Version] = map[string]rest.Storage{
		"members":     members.New(fleet.Privilege(c.Fleet)),
		"nodepatches": nodepatch.NewStorage(c.Fleet, host),
		"queries":     search.New(c.Fleet, host),
	}
	return server, server.InstallAPIGroup(&group)
}

// recheck has a member probed now, and not when its next probe is due.
func (c *Config) recheck(name string) {
	if m := member.Find(fleet.Privilege(c.Fleet).Members(), name); m != nil {
		m.Recheck()
	}
}

// listen opens the port that a flag names.
func listen(flag string, address net.IP, port int) (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(address.String(), strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}
