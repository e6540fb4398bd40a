package virtualnode

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// managersOf returns the managedFields that an API server gives a new pod.
func managersOf(t *testing.T, spec string) []metav1.ManagedFieldsEntry {
	manager := managedfieldstest.NewTestFieldManager(applyconfigurations.NewTypeConverter(scheme.Scheme), schema.GroupVersionKind{Version: "v1", Kind: "Pod"})
	if err := manager.Update(from[corev1.Pod](t, `{apiVersion: v1, kind: Pod, spec: {`+spec+`}}`), "author"); err != nil {
		t.Fatal(err)
	}
	return manager.ManagedFields()
}

func TestACopyLacksWhatAdmissionGaveItForTheHostAlone(t *testing.T) {
	const (
		plain  = `containers: [{name: c}]`
		ranges = `securityContext: {fsGroup: 1000680000, supplementalGroups: [1000680000], seLinuxOptions: {level: "s0:c26,c15"}},
			containers: [{name: c, securityContext: {runAsUser: 1000680000, runAsNonRoot: true, seLinuxOptions: {level: "s0:c26,c15"}}}]`
		aws = `volumes: [{name: aws-iam-token, projected: {}}],
			containers: [{name: c, env: [{name: AWS_REGION}, {name: AWS_ROLE_ARN}], volumeMounts: [{name: aws-iam-token, mountPath: /t}]}]`
		region = `containers: [{name: c, env: [{name: AWS_REGION}]}]`
	)
	for name, c := range map[string]struct {
		openShift               bool
		written, admitted, want string
	}{
		"a namespace's ranges":     {true, plain, ranges, `securityContext: {}, containers: [{name: c, securityContext: {runAsNonRoot: true}}]`},
		"the author's own user":    {true, ranges, ranges, ranges},
		"a user from a policy":     {false, plain, ranges, ranges},
		"a pod without managers":   {true, "", ranges, ranges},
		"a role for the account":   {false, plain, aws, plain},
		"the author's own region":  {false, region, aws, region},
		"the author's own token":   {false, aws, aws, aws},
		"a region without a token": {false, plain, region, region},
		"an init container that would then be root": {
			true, `initContainers: [{name: i, securityContext: {runAsNonRoot: false}}], ` + plain,
			`initContainers: [{name: i, securityContext: {runAsNonRoot: false, runAsUser: 1000680000}}], ` + plain,
			`initContainers: [{name: i, securityContext: {runAsNonRoot: true}}], ` + plain,
		},
		"EKS Pod Identity": {
			false, plain,
			`volumes: [{name: eks-pod-identity-token, projected: {}}], containers: [{name: c, env: [{name: AWS_CONTAINER_CREDENTIALS_FULL_URI}, {name: HTTP_PROXY}]}]`,
			`containers: [{name: c, env: [{name: HTTP_PROXY}]}]`,
		},
		"Azure's workload identity, and its proxy": {
			false, plain,
			`volumes: [{name: azure-workload-identity-reserved-0a, projected: {}}], initContainers: [{name: azwi-proxy-init}],
			containers: [{name: azwi-proxy}, {name: c, env: [{name: AZURE_CLIENT_ID}], volumeMounts: [{name: azure-workload-identity-reserved-0a, mountPath: /t}]}]`,
			plain,
		},
	} {
		t.Run(name, func(t *testing.T) {
			virtual := from[fleetv1alpha1.VirtualNode](t, testVirtualNode)
			pod := from[corev1.Pod](t, `{spec: {`+c.admitted+`}}`)
			if c.written != "" {
				pod.ManagedFields = managersOf(t, c.written)
			}
			if c.openShift {
				pod.Annotations = map[string]string{sccKey: "restricted-v2", "k8s.ovn.org/pod-networks": "{}"}
			}
			before := pod.DeepCopy()
			if got, want := copyOf(pod, virtual), copyOf(from[corev1.Pod](t, `{spec: {`+c.want+`}}`), virtual); !equality.Semantic.DeepEqual(want, got) {
				t.Error(diff.Diff(want, got))
			}
			if !equality.Semantic.DeepEqual(before, pod) {
				t.Error("the informer's pod was changed")
			}
		})
	}
}
