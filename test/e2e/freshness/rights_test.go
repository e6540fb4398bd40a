package freshness

import (
	"context"
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// openStreams starts one kubectl for each kind of stream to the pod web-0@m1, and returns a check that all have ended.
func openStreams(t *testing.T, s *fixture.Site, user *harness.User, scope string) func(context.Context) error {
	var commands []*harness.Command
	for text, args := range map[string][]string{
		"web-0":      {"get", "pods", "--watch"},
		"serving in": {"logs", "-f", "web-0"},
		"started":    {"exec", "web-0", "--", "sh", "-c", "echo started; sleep 100"},
	} {
		command, err := user.Kubectl(scope).In(s.Namespace).Start(t.Context(), args...)
		harness.Must(t, err)
		t.Cleanup(func() { command.Stop() })
		_, err = command.WaitFor(t.Context(), text)
		harness.Must(t, err)
		commands = append(commands, command)
	}
	return func(context.Context) error {
		for _, command := range commands {
			if command.Running() {
				return errors.New("a stream is still open, after printing " + command.Stdout.String())
			}
		}
		return nil
	}
}

func TestStreamsEndWithinAMinuteOfLosingTheScope(t *testing.T) {
	t.Parallel()
	ctx, s, scope, user := t.Context(), fixture.NewSite(t), harness.UniqueName(t), fleet.User(harness.UniqueName(t))
	s.Plant(t, "m1")
	fixture.Configure(t, "Scope", scope, "targetCluster: {clusterNames: [m1, m2]}")
	_, err := fleet.Member("m1").GrantRole(ctx, user.Prefixed(), s.Namespace, "cluster-admin")
	harness.Must(t, err)
	grant, err := user.AllowScopes(ctx, scope, "m1")
	harness.Must(t, err)
	fixture.Client{Config: user.Config(scope), Namespace: s.Namespace}.AwaitPods(t, "agent-0@m1", "web-0@m1")
	inScope, inMember, ofAnother := openStreams(t, s, user, scope), openStreams(t, s, user, "m1"), openStreams(t, s, admin, scope)

	harness.Must(t, grant.Revoke(ctx))
	harness.EventuallyWithin(t, time.Minute, func(ctx context.Context) error { return errors.Join(inScope(ctx), inMember(ctx)) })
	if ofAnother(ctx) == nil {
		t.Fatal("another user's streams have ended too")
	}
	_, err = fleet.Host.Fleetlens.FleetV1alpha1().Scopes().Patch(ctx, scope, types.MergePatchType,
		[]byte(`{"spec":{"targetCluster":{"clusterNames":["m2"]}}}`), metav1.PatchOptions{})
	harness.Must(t, err)
	harness.Eventually(t, ofAnother)
}

func TestASecretPinsTheRouteOfItsToken(t *testing.T) {
	t.Parallel()
	m3 := fleet.Member("m3")
	proxy, err := m3.NewConnectProxy()
	harness.Must(t, err)
	s := newSite(t, m3.Relay.URL(), harness.WithSecretKey(fleetv1alpha1.SecretKeyProxyURL, nil), harness.WithSecretKey(fleetv1alpha1.SecretKeyTLSServerName, nil))
	for field, spec := range map[string]string{
		"proxyURL":      `{"proxyURL":"` + proxy.URL + `","tlsServerName":null}`,
		"tlsServerName": `{"proxyURL":null,"tlsServerName":"` + m3.ServerName() + `"}`,
	} {
		_, err = fleet.Host.Fleetlens.FleetV1alpha1().Clusters().Patch(t.Context(), s.cluster, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
		harness.Must(t, err)
		fixture.AwaitReason(t, s.cluster, "EndpointMismatch", "has another "+field)
	}
	fixture.Equal(t, "the connections through the proxy", proxy.Tunnels(), 0)
}
