package chart

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
)

// turnHistoryOnAndOff starts from a release whose values have no history at all, as an earlier chart's have not.
func (in *installation) turnHistoryOnAndOff() {
	t := in.t
	upgrade := func(values string) harness.Outcome {
		return in.Helm("upgrade fleetlens artifacts/chart -n fleetlens-system --reuse-values --set %s", values)
	}
	const statefulSet = "get statefulset/fleetlens -n fleetlens-system -o jsonpath={..args},{..volumeClaimTemplates..storage}"

	// The manual's way, which leaves the old pods to answer.
	in.Kubectl("annotate deployment/fleetlens -n fleetlens-system helm.sh/resource-policy=keep").Succeeds()
	upgrade(fmt.Sprintf("history.enabled=true,port=%d,healthPort=%d,extraArgs={--shutdown-delay-duration=0s,--leader-elect-retry-period=200ms}",
		in.host.ServerPort, in.host.HealthPort)).Succeeds("statefulset/fleetlens")
	in.Kubectl("delete deployment/fleetlens -n fleetlens-system").Succeeds()
	in.Kubectl(statefulSet).Succeeds("--history-retention=7d", "--history-size=10Gi", ",12Gi")
	in.Kubectl("get resourceregistry default -o jsonpath={.spec..kind}").Succeeds("Pod", "ConfigMap Ingress")
	in.checkRestricted("statefulset")

	volume := t.TempDir()
	stop := in.host.RunStatefulSet(t, volume)
	harness.Eventually(t, func(context.Context) error {
		_, err := os.Stat(filepath.Join(volume, "record", "history.db"))
		return err
	})
	stop()

	// No controller makes claims here. The first has been expanded, in other units than the chart's.
	for i, size := range []string{"30G", "12Gi"} {
		harness.Must(t, in.host.Apply(t.Context(), fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: history-fleetlens-%d, namespace: fleetlens-system}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}
`, i, size)))
	}
	upgrade("history.size=20Gi").Fails("needs claims of 24Gi, but history-fleetlens-1 would have 12Gi", "patch pvc history-fleetlens-1")
	upgrade("history.storageClassName=fast").Fails("history.storageClassName cannot change", "--cascade=orphan")
	upgrade("history.size=20Gi,replicas=1").Succeeds()
	in.Kubectl(statefulSet).Succeeds("--history-size=20Gi", ",12Gi")

	upgrade("history.enabled=false").Succeeds()
	left := in.Kubectl("get deployments,statefulsets,pvc -n fleetlens-system -o name").Succeeds("deployment.apps/fleetlens", "history-fleetlens-0")
	if strings.Contains(left, "statefulset") {
		t.Errorf("without a history, the host has:\n%s", left)
	}
}

func TestHistoryValuesRender(t *testing.T) {
	t.Parallel()
	shell := fleet.NewShell(t, nil)
	const template = "template fleetlens artifacts/chart --set history.enabled=true"
	rendered := shell.Helm(template+",history.size=100Mi,certManager.enabled=true --set-json history.resourceSelectors=[]").Succeeds(
		"kind: StatefulSet", "kind: PodDisruptionBudget", "{storage: 1Gi}", "mountPath: /history", "mountPath: /tls", "secretName: fleetlens-tls}")
	for _, unwanted := range []string{"maxSurge", "storageClassName", "kind: ConfigMap"} {
		if strings.Contains(rendered, unwanted) {
			t.Errorf("the chart renders %q", unwanted)
		}
	}
	shell.Helm(template+",history.size=10GB,history.retention=1w").Fails("history/size", "history/retention")
}
