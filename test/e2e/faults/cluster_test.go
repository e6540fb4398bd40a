package faults

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestABadClusterSaysWhyAndDisturbsNoOther(t *testing.T) {
	ctx, m1, namespace := t.Context(), fleet.Member("m1"), fleet.NewNamespace(t)
	fixture.CreatePods(t, namespace, "web@m1")
	elsewhere := fixture.Front(t, m1, func(_ http.ResponseWriter, req *http.Request) bool {
		t.Errorf("%s was sent to a server that the Secret does not name", req.URL)
		return true
	})
	dropping, err := m1.NewGateway(harness.GatewayOptions{DropImpersonation: true})
	harness.Must(t, err)
	t.Cleanup(dropping.Close)
	certified := harness.UniqueName(t)
	_, err = m1.Grant(ctx, harness.UserSubject(certified), "", harness.Rule("list,watch", "*", "*"), harness.Rule("impersonate", "", "users,groups"))
	harness.Must(t, err)
	savedOnWindows := func(r *harness.Registration) {
		pair := m1.CA.Client(certified)
		r.Impersonator.Data["tls.crt"], r.Impersonator.Data["tls.key"] = pair.Cert, pair.Key
		delete(r.Impersonator.Data, "token")
		for _, secret := range []*corev1.Secret{r.Reader, r.Impersonator} {
			for key, value := range secret.Data {
				secret.Data[key] = bytes.ReplaceAll([]byte("\ufeff"+string(value)+"\n"), []byte("\n"), []byte("\r\n"))
			}
		}
	}
	clusters := map[string]struct {
		option       harness.JoinOption
		reason, text string
	}{
		"windows":   {savedOnWindows, "Ready", ""},
		"no-secret": {func(r *harness.Registration) { r.Cluster.Spec.SecretRef.Name = "gone" }, "SecretMissing", "fleetlens-system/gone"},
		"outside":   {func(r *harness.Registration) { r.Cluster.Spec.SecretRef.Namespace = "default" }, "InvalidSpec", "server's namespace"},
		"elsewhere": {func(r *harness.Registration) { r.Cluster.Spec.APIEndpoint = elsewhere }, "EndpointMismatch", "another server"},
		"no-token":  {harness.WithSecretKey("token", nil), "SecretInvalid", "neither token"},
		"bad-token": {harness.WithSecretKey("token", []byte("expired")), "BadCredentials", "rejects"},
		"wrong-ca":  {harness.WithSecretKey("caBundle", fleet.Host.CA.Bundle), "UntrustedCertificate", "unknown authority"},
		"powerless": {func(r *harness.Registration) { r.Impersonator.Data = r.Reader.Data }, "ImpersonationFailed", "may not act as"},
		"dropping":  {harness.Via(dropping.URL), "ImpersonationFailed", "drops Impersonate-* headers"},
	}
	fixture.RecoverAfter(t, slices.Collect(maps.Keys(clusters))...)
	audit := m1.Audit()
	for name, cluster := range clusters {
		harness.Must(t, m1.Join(ctx, harness.As(name), cluster.option))
	}

	client := fixture.Client{Config: admin.Config("all"), Namespace: namespace}
	for name, cluster := range clusters {
		if fixture.AwaitReason(t, name, cluster.reason, cluster.text); cluster.reason != "Ready" {
			client.Ask(t, http.MethodDelete, "web@"+name, "").Want(t, http.StatusServiceUnavailable, name, cluster.text)
			fixture.Client{Config: admin.Config(name), Namespace: namespace}.Get(t, "web").Want(t, http.StatusServiceUnavailable, name, cluster.text)
		}
	}
	client.AwaitPods(t, "web@m1", "web@windows").Want(t, http.StatusOK, "cluster dropping is left out", "cluster wrong-ca is left out")
	client.Ask(t, http.MethodPatch, "web@windows", fixture.TouchPatch).Want(t, http.StatusOK)
	for _, e := range fixture.AuditEvents(t, "m1", audit) {
		if e.User.Username == harness.ImpersonatorUser && e.ImpersonatedUser == nil && !strings.HasSuffix(e.RequestURI, "/selfsubjectreviews") {
			t.Errorf("%s %s ran as the impersonator", e.Verb, e.RequestURI)
		}
	}

	harness.Must(t, m1.Join(ctx, harness.As("bad-token")))
	client.AwaitPods(t, "web@bad-token", "web@m1", "web@windows")
}

func TestAMembersRetryAfterIsHonoured(t *testing.T) {
	m3, namespace := fleet.Member("m3"), fleet.NewNamespace(t)
	fixture.CreatePods(t, namespace, "web@m3")
	var mu sync.Mutex
	lists, patches := []time.Time(nil), 0
	front := fixture.Front(t, m3, func(w http.ResponseWriter, req *http.Request) (refused bool) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case req.URL.Path == "/api/v1/pods":
			lists = append(lists, time.Now())
			refused = len(lists) == 1
		case req.Method == http.MethodPatch:
			patches, refused = patches+1, true
		}
		if refused {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return refused
	})
	fixture.RecoverAfter(t)
	harness.Must(t, m3.Join(t.Context(), harness.Via(front)))
	fixture.AwaitReason(t, "m3", "Ready", "")

	client := fixture.Client{Config: admin.Config("all"), Namespace: namespace}
	client.AwaitPods(t, "web@m3")
	if reply := client.Ask(t, http.MethodPatch, "web@m3", fixture.TouchPatch).Want(t, http.StatusTooManyRequests); reply.Header.Get("Retry-After") != "2" {
		t.Errorf("the caller is told to retry after %q", reply.Header.Get("Retry-After"))
	}
	mu.Lock()
	defer mu.Unlock()
	if len(lists) < 2 || lists[1].Sub(lists[0]) < 2*time.Second || patches != 1 {
		t.Errorf("m3 got %d patches, and lists at %v", patches, lists)
	}
}

func TestARotatedTokenIsUsedWithoutARelist(t *testing.T) {
	ctx, m3, namespace := t.Context(), fleet.Member("m3"), fleet.NewNamespace(t)
	var lists atomic.Int64
	var tokens sync.Map // by path
	front := fixture.Front(t, m3, func(_ http.ResponseWriter, req *http.Request) bool {
		if tokens.Store(req.URL.Path, req.Header.Get("Authorization")); req.URL.Path == "/api/v1/pods" && !req.URL.Query().Has("watch") {
			lists.Add(1)
		}
		return false
	})
	fixture.RecoverAfter(t)
	harness.Must(t, m3.Join(ctx, harness.Via(front)))
	fixture.AwaitReason(t, "m3", "Ready", "")
	fixture.AwaitSynced(t)
	client, before := fixture.Client{Config: admin.Config("all"), Namespace: namespace}, lists.Load()
	watch := client.Watch(ctx, t, "")

	var next *harness.Registration
	harness.Must(t, m3.RotateTokens(ctx, harness.Via(front), func(r *harness.Registration) { next = r }))
	harness.Eventually(t, func(ctx context.Context) error {
		client.Send(ctx, http.MethodGet, "none@m3", "").Want(t, http.StatusNotFound)
		for path, secret := range map[string]*corev1.Secret{"/version": next.Reader, "/api/v1/namespaces/" + namespace + "/pods/none": next.Impersonator} {
			if token, _ := tokens.Load(path); token != "Bearer "+string(secret.Data["token"]) {
				return errors.New(path + " was last asked for with the old token")
			}
		}
		return nil
	})
	fixture.CreatePods(t, namespace, "web@m3")
	watch.Want(t, "ADDED web@m3")
	if more := lists.Load() - before; more > 0 {
		t.Errorf("the rotation cost %d lists of pods", more)
	}
}
