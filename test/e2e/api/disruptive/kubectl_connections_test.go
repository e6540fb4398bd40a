package disruptive

import (
	"testing"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestKubectlReachesAMemberBehindAGatewayOrAProxy(t *testing.T) {
	s, m2 := fixture.NewSite(t), fleet.Member("m2")
	s.Plant(t, "m2")
	gateway, err := m2.NewGateway(harness.GatewayOptions{PathPrefix: "/clusters/m2"})
	harness.Must(t, err)
	t.Cleanup(gateway.Close)
	proxy, err := m2.NewConnectProxy()
	harness.Must(t, err)
	t.Cleanup(proxy.Close)

	for name, options := range map[string][]harness.JoinOption{
		"prefix": {harness.Via(gateway.URL)},
		"connect": {harness.Via(proxy.EndpointBehind), harness.WithSpec(func(spec *fleetv1alpha1.ClusterSpec) {
			spec.ProxyURL, spec.TLSServerName = proxy.URL, m2.ServerName()
		})},
	} {
		t.Run(name, func(t *testing.T) {
			rejoinForWrites(t, m2, options...)
			kubectl := admin.Kubectl("all").In(s.Namespace)
			fixture.WantKubectl(t, kubectl, "label pod web-0@m2 "+name+"=yes", 0)
			fixture.WantKubectl(t, kubectl, "get pods -o name -l "+name, 0, "pod/web-0")
			fixture.WantKubectl(t, kubectl, "logs web-0", 0, "serving in m2.")
			for _, webSocket := range []bool{true, false} {
				fixture.WantKubectl(t, fixture.KubectlOver(kubectl, webSocket), "exec web-0 -- printenv MEMBER", 0, "m2\n")
				fixture.WantForwardedTo(t, fixture.PortForward(t, fixture.KubectlOver(kubectl, webSocket), "web-0", 80), "m2")
			}
		})
	}
}
