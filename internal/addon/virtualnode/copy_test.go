package virtualnode

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/diff"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const testVirtualNode = `
metadata: {name: spare, uid: v}
spec:
  cluster: m1
  namespaces: [batch]
  nodeSelector: {matchLabels: {pool: batch}, matchExpressions: [{key: spot, operator: DoesNotExist}]}
  template:
    taints: [{key: gpu, value: big, effect: NoSchedule}, {key: fleetlens.io/virtual-node, effect: NoSchedule}]
`

func TestCopyKeepsTheWorkAndLeavesTheHostBehind(t *testing.T) {
	pod := from[corev1.Pod](t, `
metadata:
  name: p
  namespace: batch
  uid: u
  resourceVersion: "7"
  finalizers: [batch.kubernetes.io/job-tracking]
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: j}]
  labels: {app: a, topology.kubernetes.io/zone: z, fleetlens.io/virtual-node: other}
  annotations: {batch.kubernetes.io/job-completion-index: "3", fleetlens.io/host-service-account: admin, fleetlens.io/member-pod-uid: x}
spec:
  restartPolicy: Never
  serviceAccountName: worker
  runtimeClassName: sandbox
  overhead: {cpu: 1}
  nodeName: spare
  schedulerName: gang
  nodeSelector: {capacity: spare, kubernetes.io/arch: arm64}
  affinity: {podAntiAffinity: {}}
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
  tolerations: [{operator: Exists}]
  priorityClassName: system-node-critical
  priority: 2000001000
  preemptionPolicy: Never
  readinessGates: [{conditionType: balancer}]
  volumes: [{name: kube-api-access-abcde, projected: {}}, {name: scratch, emptyDir: {}}]
  initContainers: [{name: i, volumeMounts: [{name: kube-api-access-abcde, mountPath: /t}]}]
  containers: [{name: c, volumeMounts: [{name: kube-api-access-abcde, mountPath: /t}, {name: scratch, mountPath: /s}]}]
status: {phase: Pending}
`)
	want := from[corev1.Pod](t, `
apiVersion: v1
kind: Pod
metadata:
  name: p
  namespace: batch
  labels: {app: a, fleetlens.io/virtual-node: spare}
  annotations:
    batch.kubernetes.io/job-completion-index: "3"
    fleetlens.io/host-service-account: worker
    fleetlens.io/host-pod-uid: u
    fleetlens.io/virtual-node-uid: v
spec:
  restartPolicy: Never
  serviceAccountName: worker
  automountServiceAccountToken: false
  runtimeClassName: sandbox
  schedulingGates: [{name: fleetlens.io/virtual-node}]
  nodeSelector: {kubernetes.io/arch: arm64}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [batch]}, {key: spot, operator: DoesNotExist}]}]
  tolerations: [{key: gpu, operator: Equal, value: big, effect: NoSchedule}]
  volumes: [{name: scratch, emptyDir: {}}]
  initContainers: [{name: i}]
  containers: [{name: c, volumeMounts: [{name: scratch, mountPath: /s}]}]
`)
	before := pod.DeepCopy()
	if got := copyOf(pod, from[fleetv1alpha1.VirtualNode](t, testVirtualNode)); !equality.Semantic.DeepEqual(want, got) {
		t.Error(diff.Diff(want, got))
	}
	if !equality.Semantic.DeepEqual(before, pod) {
		t.Error("the informer's pod was changed")
	}
}

func TestClaimsOnTheHostAreRefused(t *testing.T) {
	for _, spec := range []string{
		`volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]`, `volumes: [{name: v, ephemeral: {}}]`, `resourceClaims: [{name: gpu}]`,
	} {
		pod := from[corev1.Pod](t, `{metadata: {namespace: batch}, spec: {`+spec+`}}`)
		if why := unfit(pod, from[fleetv1alpha1.VirtualNode](t, testVirtualNode)); why == nil || why.reason != reasonUnsupported {
			t.Errorf("%s: %v", spec, why)
		}
	}
}

func TestRequiredFindsEveryReferenceThatIsNotOptional(t *testing.T) {
	got := required(from[corev1.PodSpec](t, `
volumes:
- {name: a, configMap: {name: a}}
- {name: b, secret: {secretName: b}}
- {name: c, projected: {sources: [{configMap: {name: c}}, {secret: {name: d}}, {secret: {name: x, optional: true}}]}}
initContainers: [{name: i, envFrom: [{configMapRef: {name: e}}, {secretRef: {name: f}}, {configMapRef: {name: a}}]}]
containers:
- name: c
  env: [{name: A}, {name: B, valueFrom: {configMapKeyRef: {name: g, key: k}}}, {name: C, valueFrom: {secretKeyRef: {name: h, key: k}}}]
`))
	const want = "[{ConfigMap a} {Secret b} {ConfigMap c} {Secret d} {ConfigMap e} {Secret f} {ConfigMap g} {Secret h}]"
	if fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
}

func TestMirrorLeavesTheMemberBehindAndSettles(t *testing.T) {
	why := &cause{reason: reasonDelegated}
	pod := from[corev1.Pod](t, `{spec: {containers: [{name: c}]}, status: {phase: Pending, conditions: [{type: PodScheduled, status: "True"}]}}`)
	remote := from[corev1.Pod](t, `
status:
  phase: Running
  podIP: 10.0.0.1
  conditions: [{type: Ready, status: "True"}, {type: PodScheduled, status: "False"}]
  containerStatuses: [{name: injected, state: {running: {}}}, {name: c, state: {running: {}}}]
`)
	next := mirrored(pod, remote, why)
	if s := next.Status; s.Phase != corev1.PodRunning || s.PodIP != "" || len(s.ContainerStatuses) != 1 || !sent(next) ||
		conditionOf(next, corev1.PodScheduled).Status != corev1.ConditionTrue || conditionOf(next, corev1.PodReady).Status != corev1.ConditionTrue {
		t.Errorf("got %+v", s)
	}
	if again := mirrored(next, remote, why); !equality.Semantic.DeepEqual(next, again) {
		t.Errorf("each look would be a write: %s", diff.Diff(next, again))
	}
	// A member that is restored from a backup forgets that the pod has run.
	restored := from[corev1.Pod](t, `{metadata: {uid: r}, spec: {schedulingGates: [{name: fleetlens.io/virtual-node}]}, status: {phase: Pending}}`)
	next.Annotations = map[string]string{memberPodUIDKey: "r"}
	if isRecorded(restored, next) || mirrored(next, restored, why).Status.Phase != corev1.PodRunning {
		t.Error("a pod that has run could be started again")
	}
}
