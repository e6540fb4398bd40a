package doctor

import (
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestThePlatformsUsualFailuresAreRecognised(t *testing.T) {
	member := func(endpoint, reason, message string) string {
		return memberAdvice(endpoint, metav1.Condition{Reason: reason, Message: message})
	}
	pod := func(status corev1.PodStatus) string {
		return adviceFor(refusedPodSymptoms, whyNotRunning([]corev1.Pod{{}, {Status: status}}))
	}
	unscheduled := func(message string) string {
		return pod(corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: message}}})
	}
	const timeout = `failing or missing response from https://10.4.0.7:8443/apis: net/http: request canceled (Client.Timeout exceeded while awaiting headers)`
	for _, c := range [][2]string{
		{adviceFor(loginSymptoms, "getting credentials: exec: executable gke-gcloud-auth-plugin not found"), "gcloud components install"},
		{adviceFor(loginSymptoms, "getting credentials: exec: executable aws failed with exit code 255"), "AWS CLI"},
		{adviceFor(loginSymptoms, "dial tcp: connection refused"), ""},
		{adviceFor(unreachableServerSymptoms, "v1.33.4-gke.1245000 https://10.0.0.2 "+timeout), "443 and 10250"},
		{adviceFor(unreachableServerSymptoms, "v1.33.5-eks-113cf36 https://a.eks.amazonaws.com "+timeout), "security group"},
		{adviceFor(unreachableServerSymptoms, "v1.33.5-eks-113cf36 https://a.eks.amazonaws.com Address is not allowed"), "VPC CNI"},
		{adviceFor(unreachableServerSymptoms, "v1.33.2 https://a.hcp.westeurope.azmk8s.io:443 "+timeout), "konnectivity"},
		{adviceFor(unreachableServerSymptoms, "v1.33.4+k3s1 https://edge:6443 "+timeout), "egress-selector-mode"},
		{adviceFor(unreachableServerSymptoms, "v1.34.0 https://lab:6443 "+timeout), ""},
		{adviceFor(refusedPodSymptoms, `pods "fleetlens-" is forbidden: unable to validate against any security context constraint`), "range of UIDs"},
		{adviceFor(unreachableServerSymptoms, "v1.33.4-gke.1245000 https://10.0.0.2 "+strings.Replace(timeout, "8443", "10250", 1)), "network policy"},
		{adviceFor(unreachableServerSymptoms, "v1.33.4-gke.1245000 https://10.0.0.2 No agent available"), "konnectivity"},
		{adviceFor(unreachableServerSymptoms, "v1.33.5-eks-113cf36 https://a.eks.amazonaws.com Address is not allowed"), "hostNetwork"},
		{adviceFor(unreachableServerSymptoms, "v1.33.4+k3s1 https://edge:6443 proxy error while dialing 10.42.0.7:8443, code 502: 502 Bad Gateway"), "egress-selector-mode"},
		{adviceFor(unreachableServerSymptoms, "v1.33.4+k3s1 https://edge:6502 bad status from https://10.42.0.7:8443/apis: 401"), ""},
		{adviceFor(unreachableServerSymptoms, "v1.33.5 https://api.ocp.example:6443 "+timeout), "host-network"},
		{adviceFor(unknownCallerSymptoms, "https://a.gr7.eu-west-1.eks.amazonaws.com"), "access entry"},
		{adviceFor(unknownCallerSymptoms, "https://api.ocp.example:6443"), "oc login"},
		{adviceFor(unknownCallerSymptoms, "https://lab:6443"), ""},
		{localRemedy(metav1.Condition{Reason: "LoginRequired", Message: "its credential plugin failed: exec: executable kubelogin not found"}), "az aks install-cli"},
		{localRemedy(metav1.Condition{Reason: "LoginRequired", Message: "its credential plugin /usr/bin/aws has not finished in 10s"}), "AWS CLI"},
		{adviceFor(refusedPodSymptoms, `violates PodSecurity "baseline:latest": host namespaces (hostNetwork=true)`), "hostNetwork off"},
		{unscheduled("0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims."), "history.storageClassName"},
		{unscheduled("0/2 nodes are available: 2 node(s) didn't have free ports for the requested pod ports."), "a node of its own"},
		{unscheduled("0/2 nodes are available: 2 Insufficient cpu."), ""},
		{pod(corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled"}},
		}}}), "memory limit"},
		{member("https://gke-1a.europe-west1.gke.goog", "BadCredentials", "it rejects the credentials"), "--enable-k8s-tokens-via-dns"},
		{member("https://gke-1a.europe-west1.gke.goog", "UntrustedCertificate", "x509: certificate signed by unknown authority"), "public certificate"},
		{member("https://a.eks-cluster.eu-west-1.api.aws", "Unreachable", "it did not answer within 10s"), "EKS endpoint"},
		{adviceFor(refusedPodSymptoms, "pod fleetlens-1 waits in ImagePullBackOff"), "can pull"},
		{member("https://127.0.0.1:41234", "Unreachable", "it cannot be reached"), "NAME-control-plane"},
		{member("https://a.gr7.eu-west-1.eks.amazonaws.com", "Unreachable", "it did not answer within 10s"), "EKS endpoint"},
		{member("https://a.privatelink.westeurope.azmk8s.io", "Unreachable", "no such host"), "private DNS zone"},
		{member("https://34.1.2.3", "Unreachable", "it did not answer within 10s"), "authorized networks"},
		{member("https://rancher.example/k8s/clusters/c-1", "BadCredentials", "it rejects the credentials"), "gateway"},
		{member("https://edge:6443", "UntrustedCertificate", "x509: certificate is valid for localhost, not edge"), "--tls-san"},
		{member("https://api.ocp.example:6443", "UntrustedCertificate", "x509: certificate signed by unknown authority"), "OpenShift"},
		{member("https://127.0.0.1:41234", "BadCredentials", "it rejects the credentials"), ""},
		{SessionNameAdvice(authenticationv1.UserInfo{Username: "arn:aws:sts::1:assumed-role/sre/botocore-session-17", Groups: []string{"system:authenticated", "sre"}}), "grant sre --group"},
		{SessionNameAdvice(authenticationv1.UserInfo{Username: "admin:ci-42", Extra: map[string]authenticationv1.ExtraValue{"sessionName": {"ci-42"}}}), "access entry"},
		{SessionNameAdvice(authenticationv1.UserInfo{Username: "arn:aws:iam::1:user/alice", Extra: map[string]authenticationv1.ExtraValue{"sessionName": {""}}}), ""},
	} {
		if got, want := c[0], c[1]; !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("got the advice %q, want one with %q", got, want)
		}
	}
}
