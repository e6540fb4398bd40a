//go:build !race

package volume

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

var limitRangesOnDemand = fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "LimitRange", OnDemand: true}

// scopeOf makes a scope of some members, and waits until it is served.
func scopeOf(t *testing.T, members string) string {
	name := harness.UniqueName(t)
	fixture.Configure(t, "Scope", name, "targetCluster: {clusterNames: ["+members+"]}")
	fixture.PodsURL(name, "default").Await(t)
	return name
}

// reader makes a user who may read pods and LimitRanges in all of m1.
func reader(t *testing.T) *harness.User {
	user := fleet.User(harness.UniqueName(t))
	_, err := user.AllowScopes(t.Context())
	harness.Must(t, err)
	_, err = user.Allow(t.Context(), fleet.Member("m1"), "", harness.Rule("list,watch", "", "pods,limitranges"))
	harness.Must(t, err)
	return user
}

// openWatches opens watches of pods, each in another namespace, and counts those that end.
func openWatches(t *testing.T, client fixture.Client, count int, ended *atomic.Int64) {
	var opening errgroup.Group
	opening.SetLimit(8)
	for i := range count {
		opening.Go(func() error {
			client := client
			client.Namespace = fmt.Sprint("n", i)
			resp, err := client.Open(t.Context(), http.MethodGet, "?watch=true", nil) //nolint:bodyclose // the goroutine does
			if err != nil {
				return err
			}
			go func() {
				defer resp.Body.Close()
				_, _ = io.Copy(io.Discard, resp.Body)
				ended.Add(1)
			}()
			return fixture.Reply{Request: client.Namespace, Code: resp.StatusCode}.Check(http.StatusOK)
		})
	}
	harness.Must(t, opening.Wait())
}

func TestManyIdleWatchesGoOnAndCostFewReviews(t *testing.T) {
	var reviews, ended atomic.Int64
	m2 := fleet.Member("m2")
	front := fixture.Front(t, m2, func(_ http.ResponseWriter, req *http.Request) bool {
		if strings.HasSuffix(req.URL.Path, "/selfsubjectaccessreviews") {
			reviews.Add(1)
		}
		return false
	})
	fixture.RecoverAfter(t)
	harness.Must(t, m2.Join(t.Context(), harness.Via(front)))
	fixture.AwaitReason(t, "m2", "Ready", "")
	fixture.AwaitSynced(t)
	b, inM1, withM2 := newBystander(t), scopeOf(t, "m1"), scopeOf(t, "m1, m2")

	for range 5 {
		openWatches(t, fixture.Client{Config: reader(t).DirectConfig(inM1)}, 1700, &ended)
	}
	// m2 refuses this user, and has to be asked about each namespace.
	openWatches(t, fixture.Client{Config: reader(t).DirectConfig(withM2)}, 1000, &ended)
	const period = 45 * time.Second
	before := reviews.Load()
	time.Sleep(period)
	rate := float64(reviews.Load()-before) / period.Seconds()
	if t.Logf("%.1f reviews a second", rate); rate > 5 || ended.Load() > 0 {
		t.Errorf("there were %.1f reviews a second, and %d watches have ended", rate, ended.Load())
	}
	b.check(t)
}

func TestAUserWhoAsksForTooManyNamespacesIsRefusedAlone(t *testing.T) {
	fixture.Register(t, limitRangesOnDemand)
	scope, kind := scopeOf(t, "m1"), fixture.SpareKind(fleet.NewNamespace(t))
	kind.Add(t, "first@m1")
	mine := kind.URL().On(admin.Config(scope))
	watch := mine.WatchAfter(t, mine.Await(t, "first@m1"))

	greedy := fixture.Client{Config: reader(t).DirectConfig(scope)}
	for i := range 600 {
		reply := greedy.Get(t, fmt.Sprintf("/api/v1/namespaces/n%d/limitranges", i))
		if i < 512 {
			harness.Must(t, reply.Check(http.StatusOK))
		} else {
			harness.Must(t, reply.Check(http.StatusTooManyRequests, "512", "the limit for one user"))
		}
	}
	kind.Add(t, "second@m1")
	watch.Expect(t, "ADDED second@m1")
	fixture.SpareKind("default").URL().On(admin.Config(scope)).Get(t)
}

func TestAMemberThatDoesNotFitIsListedOnce(t *testing.T) {
	t.Cleanup(func() {
		harness.Must(t, fleet.Server.Restart(context.Background()))
		fixture.AwaitSynced(t)
	})
	harness.Must(t, fleet.Server.Restart(t.Context(), "--on-demand-memory=500Ki"))
	fixture.AwaitSynced(t)
	kind := fixture.Kind{APIVersion: "v1", Kind: "ConfigMap", Resource: "configmaps", Namespace: fleet.NewNamespace(t)}
	for _, m := range fleet.Members {
		kind.Put(t, "large@"+m.Name, "data: {noise: '"+fixture.Noise(1, 200<<10)+"'}")
	}
	fixture.Register(t, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "ConfigMap", OnDemand: true})
	restarts := func() float64 { return fixture.Metric(t, "fleetlens_member_stream_restarts_total") }
	before, client := restarts(), fixture.Client{Config: admin.Config("all")}
	for range 10 {
		reply := client.Get(t, kind.URL().Path).Want(t, http.StatusOK, "is left out", "--on-demand-memory (500Ki)")
		fixture.Equal(t, "the members that fit", len(reply.Items()), 2)
		time.Sleep(500 * time.Millisecond)
	}
	fixture.Equal(t, "the lists that failed", restarts()-before, 1)
}

func TestSlowMembersHoldUpNoOthersList(t *testing.T) {
	var trickling atomic.Int64
	m3 := fleet.Member("m3")
	front := fixture.Front(t, m3, func(w http.ResponseWriter, req *http.Request) bool {
		if !req.URL.Query().Has("limit") {
			return false
		}
		trickling.Add(1)
		_, err := io.WriteString(w, `{"items":[`)
		for ; err == nil && http.NewResponseController(w).Flush() == nil; time.Sleep(100 * time.Millisecond) {
			_, err = io.WriteString(w, strings.Repeat(" ", 1000))
		}
		return true
	})
	fixture.Register(t, limitRangesOnDemand)
	scope, slow := scopeOf(t, "m1"), []string{"slow-1", "slow-2", "slow-3", "slow-4"}
	fixture.RecoverAfter(t, slow...)
	for _, name := range slow {
		harness.Must(t, m3.Join(t.Context(), harness.As(name), harness.Via(front)))
	}
	harness.Eventually(t, func(context.Context) error {
		if n := trickling.Load(); n < 16 {
			return fmt.Errorf("only %d lists are under way", n)
		}
		return nil
	})
	fixture.SpareKind(fleet.NewNamespace(t)).URL().On(admin.Config(scope)).Get(t)
}
