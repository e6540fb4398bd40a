// Package freshness tests what takes a minute or two to show: stalled watches, members that shed load, and rights that
// are withdrawn. Every test is parallel, and breaks only a Cluster of its own, which leads to m3 through a gateway.
package freshness

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

var (
	fleet *harness.Fleet
	admin *harness.User
)

func TestMain(m *testing.M) {
	flag.Parse()
	if err := flag.Set("test.parallel", "16"); err != nil { // the tests mostly wait
		panic(err)
	}
	fixture.Main(m, func(f *harness.Fleet, u *harness.User) { fleet, admin = f, u })
}

// site is a scope of m1 and of a Cluster of the test's own. Both have the pod kept in its namespace.
type site struct {
	cluster, scope string
	// pods are written name@m3 to be in the test's Cluster.
	pods   fixture.Kind
	client fixture.Client
}

func newSite(t *testing.T, endpoint string, options ...harness.JoinOption) *site {
	s := &site{cluster: "x" + harness.UniqueName(t), scope: harness.UniqueName(t), pods: fixture.PodKind(fleet.NewNamespace(t))}
	s.pods.Add(t, "kept@m1", "kept@m3")
	harness.Must(t, fleet.Member("m3").Join(t.Context(), append(options, harness.As(s.cluster), harness.Via(endpoint))...))
	t.Cleanup(func() { harness.Must(t, fleet.Host.RemoveCluster(context.Background(), s.cluster)) })
	fixture.Configure(t, "Scope", s.scope, fmt.Sprintf("targetCluster: {clusterNames: [m1, %s]}", s.cluster))
	s.client = fixture.Client{Config: admin.Config(s.scope), Namespace: s.pods.Namespace}
	s.client.AwaitPods(t, "kept@m1", s.in("kept"))
	return s
}

// in qualifies a name with the test's Cluster.
func (s *site) in(name string) string { return name + "@" + s.cluster }

// list lists the pods once, and ends the test unless that succeeds.
func (s *site) list(t *testing.T) fixture.Reply {
	t.Helper()
	reply := s.client.Send(t.Context(), http.MethodGet, "", "")
	harness.Must(t, reply.Check(http.StatusOK))
	return reply
}
