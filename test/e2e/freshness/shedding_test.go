package freshness

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestAMemberThatShedsLoadKeepsItsObjectsAndShowsNothingNew(t *testing.T) {
	t.Parallel()
	for code, path := range map[int]string{http.StatusTooManyRequests: "/", http.StatusServiceUnavailable: "/apis/authorization.k8s.io/"} {
		t.Run(strconv.Itoa(code), func(t *testing.T) {
			t.Parallel()
			var shedding atomic.Bool
			s := newSite(t, fixture.Front(t, fleet.Member("m3"), func(w http.ResponseWriter, req *http.Request) bool {
				if shedding.Load() && strings.HasPrefix(req.URL.Path, path) {
					http.Error(w, "busy", code)
					return true
				}
				return false
			}))
			s.pods.Add(t, "old@m3")
			before := []string{"kept@m1", s.in("kept"), s.in("old")}
			watch := s.client.Watch(t.Context(), t, "resourceVersion="+s.client.AwaitPods(t, before...).Field("metadata.resourceVersion"))

			shedding.Store(true)
			harness.Eventually(t, func(context.Context) error {
				reply := s.list(t)
				fixture.Equal(t, "the list", reply.Items(), before)
				return reply.Check(http.StatusOK, "the data of cluster "+s.cluster, "access review")
			})
			// The watch's own yes may be a moment younger than the list's.
			harness.Eventually(t, func(ctx context.Context) error {
				return s.client.Send(ctx, http.MethodGet, "?watch=true&timeoutSeconds=1", "").Check(http.StatusOK, "access review")
			})
			s.pods.Add(t, "new@m3")
			s.pods.Remove(t, "old@m3")
			s.pods.Add(t, "other@m1")
			watch.Want(t, "ADDED other@m1")
			during := s.list(t)
			fixture.Equal(t, "the list", during.Items(), append(before, "other@m1"))
			shedding.Store(false)

			watch.Want(t, "ADDED "+s.in("new"), "DELETED "+s.in("old"))
			s.client.AwaitPods(t, "kept@m1", s.in("kept"), s.in("new"), "other@m1")
			s.client.Watch(t.Context(), t, "resourceVersion="+during.Field("metadata.resourceVersion")).Want(t, "ADDED "+s.in("new"), "DELETED "+s.in("old"))
		})
	}
}

func TestARenewedTokenIsTheSameCaller(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	s := newSite(t, fixture.Front(t, fleet.Member("m3"), func(w http.ResponseWriter, _ *http.Request) bool {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return true
		}
		return false
	}))
	// Each token of a service account has an ID of its own, which the host passes on as an extra.
	host, account := fleet.Host.Kubectl().In("default"), harness.UniqueName(t)
	host.Must(t, "create", "serviceaccount", account)
	bot := fleet.User("system:serviceaccount:default:" + account)
	_, err := bot.AllowScopes(t.Context(), s.scope)
	harness.Must(t, err)
	_, err = bot.Allow(t.Context(), fleet.Member("m3"), s.pods.Namespace, harness.Rule("list", "", "pods"))
	harness.Must(t, err)
	withNewToken := func() fixture.Client {
		config := bot.Config(s.scope)
		config.CertData, config.KeyData, config.BearerToken = nil, nil, strings.TrimSpace(host.Must(t, "create", "token", account))
		return fixture.Client{Config: config, Namespace: s.pods.Namespace}
	}
	withNewToken().AwaitPods(t, s.in("kept"))
	down.Store(true)
	fixture.AwaitReason(t, s.cluster, "Unreachable", "")
	fixture.Equal(t, "the list", withNewToken().Get(t, "").Want(t, http.StatusOK, "the data of cluster "+s.cluster).Items(), []string{s.in("kept")})
}

func TestAnOutageBehindBadCredentialsIsFollowedByAList(t *testing.T) {
	t.Parallel()
	var code, lists atomic.Int64
	s := newSite(t, fixture.Front(t, fleet.Member("m3"), func(w http.ResponseWriter, req *http.Request) bool {
		if code := code.Load(); code != 0 {
			w.WriteHeader(int(code))
			return true
		}
		if req.URL.Path == "/api/v1/pods" && req.URL.Query().Get("limit") == "500" {
			lists.Add(1)
		}
		return false
	}))
	code.Store(http.StatusUnauthorized)
	fixture.AwaitReason(t, s.cluster, "BadCredentials", "")
	code.Store(http.StatusBadGateway)
	fixture.AwaitReason(t, s.cluster, "Unreachable", "")
	before := lists.Load()
	code.Store(0)
	s.pods.Add(t, "new@m3")
	s.client.AwaitPods(t, "kept@m1", s.in("kept"), s.in("new"))
	fixture.Equal(t, "there was a new list", lists.Load() > before, true)
}
