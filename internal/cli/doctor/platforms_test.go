package doctor

import (
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestThePlatformsUsualFailuresAreRecognised(t *testing.T) {
	member := func(endpoint, reason, message string) string {
		return memberAdvice(endpoint, metav1.Condition{Reason: reason, Message: message})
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

func TestACommandKeepsNamesAsWords(t *testing.T) {
	if got, want := Command("grant", "o'brien $(id)", "--cluster-selector", "env in (a,b)", "a=b", ""), `grant 'o'\''brien $(id)' --cluster-selector 'env in (a,b)' a=b ''`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
