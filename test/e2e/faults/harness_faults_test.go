package faults

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/harness"
)

// This uses a member that the server does not know, but its backup pauses the etcd of the whole fleet.
func TestHarnessFaultsAreReal(t *testing.T) {
	ctx := t.Context()
	m, err := fleet.StartMember(ctx, harness.UniqueName(t), harness.DefaultKubernetes)
	harness.Must(t, err)
	defer m.Kill()
	direct := m.Client.CoreV1().ConfigMaps("default")
	create := func(t *testing.T, name string) *corev1.ConfigMap {
		t.Helper()
		created, err := direct.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		harness.Must(t, err)
		return created
	}

	t.Run("relay", func(t *testing.T) {
		config := rest.CopyConfig(m.Config)
		config.Host = m.Relay.URL()
		kubectl := fleet.Kubectl(config)

		m.Relay.Stop()
		if result := kubectl.Run(ctx, "get", "--raw=/version"); !strings.Contains(result.Stderr, "refused") {
			t.Errorf("a stopped relay did not refuse: %s", result)
		}
		harness.Must(t, m.Relay.Heal())

		create(t, "before")
		watch, err := kubectl.Start(ctx, "get", "configmaps", "-w", "-o", "name")
		harness.Must(t, err)
		defer watch.Stop()
		_, err = watch.WaitFor(ctx, "before")
		harness.Must(t, err)

		m.Relay.Freeze()
		create(t, "frozen")
		if result := kubectl.Run(ctx, "get", "--raw=/version", "--request-timeout=500ms"); result.Code == 0 || strings.Contains(result.Stderr, "refused") {
			t.Errorf("a frozen relay did not hang: %s", result)
		}
		if strings.Contains(watch.Stdout.String(), "frozen") {
			t.Error("an event passed a frozen relay")
		}
		harness.Must(t, m.Relay.Heal())
		_, err = watch.WaitFor(ctx, "frozen")
		harness.Must(t, err)

		const delay = 300 * time.Millisecond
		m.Relay.Delay(delay)
		start := time.Now()
		create(t, "late")
		_, err = watch.WaitFor(ctx, "late")
		harness.Must(t, err)
		if took := time.Since(start); took < delay {
			t.Errorf("a delayed event took only %s", took)
		}
		harness.Must(t, m.Relay.Heal())

		m.Relay.Cut()
		harness.Eventually(t, func(context.Context) error {
			if watch.Running() || m.Relay.Connections() > 0 {
				return errors.New("a connection survived the cut")
			}
			return nil
		})
	})

	asAlice := func(server string) *rest.Config {
		config := m.ImpersonatorConfig()
		config.Host, config.Impersonate.UserName = server, "alice"
		return config
	}
	wantUser := func(t *testing.T, config *rest.Config, want string) {
		t.Helper()
		review, err := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		harness.Must(t, err)
		if got := review.Status.UserInfo.Username; got != want {
			t.Errorf("arrived as %s, want %s", got, want)
		}
	}

	t.Run("gateways", func(t *testing.T) {
		prefixed, err := m.NewGateway(harness.GatewayOptions{PathPrefix: "/clusters/x"})
		harness.Must(t, err)
		wantUser(t, asAlice(prefixed.URL), "alice")

		dropping, err := m.NewGateway(harness.GatewayOptions{DropImpersonation: true})
		harness.Must(t, err)
		wantUser(t, asAlice(dropping.URL), harness.ImpersonatorUser)

		proxy, err := m.NewConnectProxy()
		harness.Must(t, err)
		config := asAlice(proxy.EndpointBehind)
		config.ServerName = m.ServerName()
		config.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }
		wantUser(t, config, "alice")
	})

	t.Run("grants, delayed watches and the audit log", func(t *testing.T) {
		audit := m.Audit()
		gateway, err := m.NewGateway(harness.GatewayOptions{})
		harness.Must(t, err)
		gateway.DelayWatches(time.Hour)
		grant, err := m.GrantRole(ctx, harness.UserSubject("alice"), "default", "view")
		harness.Must(t, err)
		configMaps := kubernetes.NewForConfigOrDie(asAlice(gateway.URL)).CoreV1().ConfigMaps("default")

		create(t, "held")
		watch, err := configMaps.Watch(ctx, metav1.ListOptions{})
		harness.Must(t, err)
		defer watch.Stop()
		_, err = configMaps.Get(ctx, "held", metav1.GetOptions{})
		harness.Must(t, err)
		select {
		case event := <-watch.ResultChan():
			t.Fatalf("a delayed watch delivered %v", event)
		default:
		}
		gateway.DelayWatches(0)
		if event := <-watch.ResultChan(); event.Type != "ADDED" {
			t.Errorf("the released watch delivered %v", event)
		}

		harness.Must(t, grant.Revoke(ctx))
		if _, err := configMaps.Get(ctx, "held", metav1.GetOptions{}); !apierrors.IsForbidden(err) {
			t.Errorf("want Forbidden after Revoke, got %v", err)
		}
		harness.Eventually(t, func(context.Context) error {
			events, err := audit.Events()
			if err == nil && !slices.ContainsFunc(events, func(e auditv1.Event) bool {
				return e.Verb == "get" && e.User.Username == harness.ImpersonatorUser && e.ImpersonatedUser != nil && e.ImpersonatedUser.Username == "alice"
			}) {
				err = errors.New("alice's get is not in the audit log")
			}
			return err
		})
	})

	t.Run("restore", func(t *testing.T) {
		kept := create(t, "kept")
		backup, err := m.Backup()
		harness.Must(t, err)
		create(t, "lost")
		harness.Must(t, m.Restore(ctx, backup))

		if got, err := direct.Get(ctx, "kept", metav1.GetOptions{}); err != nil || got.ResourceVersion != kept.ResourceVersion {
			t.Errorf("want version %s restored, got %v, %v", kept.ResourceVersion, got, err)
		}
		if _, err := direct.Get(ctx, "lost", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("want NotFound for what came after the backup, got %v", err)
		}
	})
}
