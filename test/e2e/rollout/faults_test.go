//go:build !race

package rollout

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// These tests break or reconfigure m3, so they run one at a time.

// rejoin joins m3 in another way until the test ends.
func rejoin(t *testing.T, options ...harness.JoinOption) {
	m3, staging := fleet.Member("m3"), harness.WithLabels(map[string]string{"env": "staging"})
	t.Cleanup(func() {
		harness.Must(t, m3.Join(context.Background(), staging))
		harness.Must(t, fleet.WaitSynced(context.Background()))
	})
	harness.Must(t, m3.Join(t.Context(), append(options, staging)...))
	harness.Must(t, fleet.WaitSynced(t.Context()))
}

func TestAMemberDiesMidwayAndASecondRunCompletes(t *testing.T) {
	e, m3 := newEngineer(t, admin.HostConfig()), fleet.Member("m3")
	t.Cleanup(func() { harness.Must(t, m3.Relay.Heal()) })
	e.save(configMap("a: b"), deployment("1", ""))
	const apply = "apply -f app.yaml -c m1,m3,m2 --waves 1,1 --yes --soak "
	p := e.start(apply + "2s")
	p.WaitFor("m1: created configmap")
	m3.Relay.Stop()
	e.ends(p, 1, "wave 2 of 3 has failed", "m1 1 changed healthy", "m3 2 not changed", "m2 3 not changed")

	e.run("diff -f app.yaml --all-clusters", 2, "create in m2", "m3 cannot be reached")
	e.run(apply+"0s", 1, "Error: m3: it is away", "nothing was written")
	e.wants("deploy/web", image, "web:1 - -")
	e.run(apply+"0s --skip-unavailable", 0, "m2 2 changed healthy", "m3 - skipped", "nothing was written to m3")

	harness.Must(t, m3.Relay.Heal())
	harness.Must(t, fleet.WaitSynced(t.Context()))
	e.run(apply+"0s", 0, "m3 2 changed healthy")
	e.wants("deploy/web", image, "web:1 web:1 web:1")
}

func TestAWriteIsPinnedAndOneWithoutAnAnswerIsUnknown(t *testing.T) {
	var onWrite atomic.Pointer[func(http.ResponseWriter) bool]
	rejoin(t, harness.Via(fixture.Front(t, fleet.Member("m3"), func(w http.ResponseWriter, req *http.Request) bool {
		if req.Method != http.MethodPatch || req.URL.Query().Has("dryRun") {
			return false
		}
		act := onWrite.Swap(nil)
		return act != nil && (*act)(w)
	})))
	e := newEngineer(t, admin.HostConfig())
	e.save(configMap("a: new"))
	// The rival comes after the last check, when only the member itself can still refuse.
	for _, c := range [][2]string{{"create cm app --from-literal a=rival", "rival"}, {`patch cm/app -p {"data":{"a":"again"}}`, "again"}, {"delete cm/app", "-"}} {
		onWrite.Store(new(func(http.ResponseWriter) bool {
			return fleet.Member("m3").Kubectl().Run(t.Context(), e.words(c[0])...).Err() != nil
		}))
		e.run("apply -f app.yaml -c m3 --yes --force-conflicts", 1, "since the preview, so it is not overwritten")
		e.wants("cm/app", "data.a", "- - "+c[1])
	}

	onWrite.Store(new(func(http.ResponseWriter) bool { panic(http.ErrAbortHandler) }))
	e.run("apply -f app.yaml -c m3 --yes", 1, "m3 1 unknown", "may or may not have made the change")
	onWrite.Store(new(func(http.ResponseWriter) bool { panic(http.ErrAbortHandler) }))
	e.run("apply -f app.yaml -c m3 --yes --rollback", 1, "m3 1 unknown", "but may yet be", "not all could be rolled back in m3")
	e.run("apply -f app.yaml -c m3 --yes", 0, "m3 1 changed")
}

func TestAClustersWritePoliciesHold(t *testing.T) {
	e := newEngineer(t, admin.HostConfig())
	awaitRefusal := func(text string) {
		harness.Eventually(t, func(context.Context) error {
			p := e.start("diff -f app.yaml -c m3")
			p.ExitCode()
			return fixture.Lacks(p.Printed(), text)
		})
		e.run("apply -f app.yaml -c m3 --yes", 1, text, "nothing was written")
	}
	rejoin(t, harness.WithSpec(func(spec *fleetv1alpha1.ClusterSpec) { spec.Writes = fleetv1alpha1.WritesNone }))
	e.save(configMap("a: b"))
	awaitRefusal("its spec.writes is None")

	rejoin(t, harness.WithSpec(func(spec *fleetv1alpha1.ClusterSpec) {
		spec.Writes, spec.NodeWrites = fleetv1alpha1.WritesNamed, &fleetv1alpha1.NodeWrites{Labels: []fleetv1alpha1.KeyGlob{"team"}}
	}))
	const node = `{apiVersion: v1, kind: Node, metadata: {name: eu-north-2, labels: {team: ml}}}`
	e.save(strings.Replace(node, "team", "tier", 1))
	awaitRefusal("tier")
	e.save(node, configMap("a: b"))
	e.run("apply -f app.yaml -c m3 --yes", 0, "m3 1 changed")
	e.wants("node/eu-north-2", "metadata.labels.team", "- - ml")
}
