package doctor

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cli/shell"
	"fleetlens.io/fleetlens/internal/member"
)

// This file knows the usual failures of hosted and packaged Kubernetes. docs/platforms.md has what each needs.

// symptom is advice for the messages that match a pattern.
type symptom struct{ pattern, advice string }

// adviceFor returns that of the first symptom which a text shows, followed by a line break, or "".
func adviceFor(symptoms []symptom, text string) string {
	for _, s := range symptoms {
		if regexp.MustCompile(s.pattern).MatchString(text) {
			return s.advice + "\n"
		}
	}
	return ""
}

var loginSymptoms = []symptom{
	{`gke-gcloud-auth-plugin`, "GKE needs its credential plugin, and a login: gcloud components install gke-gcloud-auth-plugin, and gcloud auth login."},
	{`kubelogin`, "AKS with Microsoft Entra ID needs kubelogin, and a login: az aks install-cli, and az login."},
	{`(executable|plugin) (\S*/)?aws(-iam-authenticator)? `, "EKS needs the AWS CLI, with credentials that have not expired: try aws sts get-caller-identity."},
}

// Patterns for a platform's address, and for a connection that gets no answer.
const (
	eksAddress       = `\.(eks\.amazonaws\.com|api\.aws)`
	openShiftAddress = `https://api\.[^\s/]*:6443`
	silence          = `([Tt]imeout|timed out|deadline)`
)

// unknownCallerSymptoms are matched against the address of a host that answers 401.
var unknownCallerSymptoms = []symptom{
	{eksAddress, "EKS also says this to an IAM role or user that has no access entry: compare aws sts get-caller-identity with aws eks list-access-entries."},
	{openShiftAddress, "On OpenShift, oc login gives a new token."},
}

// unreachableServerSymptoms are matched against the host's version and address, and then the APIService's message.
var unreachableServerSymptoms = []symptom{
	{`Address is not allowed`, "EKS's control plane reaches only addresses of the VPC, which these pods do not have. Set the chart's hostNetwork, or use the VPC CNI."},
	{`(?s)No agent available|azmk8s\.io.*` + silence, "The control plane reaches pods through konnectivity-agent in kube-system. Check that it runs, and that no network policy keeps it from the server."},
	{`(?s)-gke\..*:10250/.*` + silence, "GKE opens port 10250 to its control plane by default. Look for a network policy, or a firewall rule of a higher priority, that closes it."},
	{`(?s)-gke\..*` + silence, "A private GKE cluster's control plane reaches pods only on 443 and 10250. Set the chart's port to 10250, or open the port in the VPC's firewall."},
	{`(?s)-eks-.*` + silence, "On EKS, the nodes' security group must let the cluster's security group reach the server's port."},
	{`(?s)\+(k3s|rke2).*(Bad Gateway|` + silence + `)`, "A k3s server that runs no agent reaches pods only with --egress-selector-mode=cluster or pod. Otherwise check the pod network between the nodes."},
	{`(?s)` + openShiftAddress + `.*` + silence, "On OpenShift, a network policy must let in the namespaces with the label policy-group.network.openshift.io/host-network."},
}

// refusedPodSymptoms are matched against what whyNoPod returns.
var refusedPodSymptoms = []symptom{
	{`Host network is not allowed|hostNetwork=true|autogke-disallow-hostnamespaces`, "The namespace's pods may not use their node's network. Turn the chart's hostNetwork off, or have the namespace allow it."},
	{`security context constraint`, "OpenShift gives each namespace its own range of UIDs. Upgrade the chart, name no user or group in podSecurityContext, and give helm template --api-versions security.openshift.io/v1."},
	{`violates PodSecurity`, "The chart's defaults meet the restricted level. Check the values that you have added, and any sidecar that is injected."},
	{`(?i)autopilot|GKE Warden`, "GKE Autopilot refuses the pod. Install the chart in a namespace of its own, without host access."},
	{`exceeded quota|must specify`, "Set the chart's resources to what the namespace's quota allows."},
	{`unbound .*PersistentVolumeClaims|VolumeBinding|volumes not supported`, "The history needs a block volume: set history.storageClassName. EKS may have no default class, needs the EBS CSI driver, and has no such volumes on Fargate."},
	{`free ports`, "With hostNetwork, each pod needs a node of its own. Lower replicas, or set rollingUpdate to {maxSurge: 0, maxUnavailable: 1}."},
	{`ErrImagePull|ImagePullBackOff|ErrImageNeverPull|InvalidImageName`, "Set the chart's image to one that the nodes can pull. For kind or k3s, load it into the nodes first."},
	{`exec format error`, "The image is for another processor than the node's: make image builds both."},
	{`OOMKilled`, "The cache does not fit in the memory limit: raise the chart's resources, or cache less."},
}

// memberSymptoms are matched against a condition's reason, the member's address and the message, with spaces between.
var memberSymptoms = []symptom{
	{`^BadCredentials \S*(/k8s/clusters/|connectgateway\.googleapis\.com)`, "That address is a gateway, Rancher's or Google's, which takes no service account's token. The server needs the cluster's own endpoint."},
	{`^(Unreachable|BadCredentials) \S*\.gke\.goog`, "A GKE cluster's DNS endpoint must allow external traffic, and Kubernetes tokens: gcloud container clusters update --enable-dns-access --enable-k8s-tokens-via-dns."},
	{`^Unreachable \S*` + eksAddress, "An EKS endpoint may be private, or open to some addresses only. Let the host's egress address in, or its nodes into the cluster's security group."},
	{`^Unreachable \S*\.azmk8s\.io`, "An AKS endpoint may be private, or have authorized IP ranges. Add the host's egress address, or link the private DNS zone to the host's network."},
	{`^Unreachable \S+ .*(did not answer|i/o timeout)`, "A firewall may be dropping the server's packets. On GKE, add the host's egress address to the member's authorized networks."},
	{`^UntrustedCertificate \S*\.gke\.goog`, "A GKE cluster's DNS endpoint has a public certificate, not one of the cluster's own authority."},
	{`^UntrustedCertificate .*certificate is valid for`, "The member's certificate lacks the name in its address. On k3s, --tls-san adds it; on kind, kubeadm's certSANs."},
	{`^UntrustedCertificate ` + openShiftAddress + `.*unknown authority`, "OpenShift may serve its API with a custom certificate, whose authority is not the kubeconfig's."},
}

// memberAdvice returns what is known about a platform's member that is not ready, followed by a line break, or "".
func memberAdvice(endpoint string, condition metav1.Condition) string {
	if address, err := url.Parse(endpoint); err == nil && condition.Reason == member.ReasonUnreachable {
		if IsOwnAddress(address.Hostname()) {
			return "That address works only on your own machine, as those in the kubeconfigs of kind and k3s do. " +
				"For kind, the server needs https://NAME-control-plane:6443; for the host itself, https://kubernetes.default.svc.\n"
		}
	}
	return adviceFor(memberSymptoms, condition.Reason+" "+endpoint+" "+condition.Message)
}

// IsOwnAddress reports whether a URL's host leads each machine to itself, so that no other can use it.
func IsOwnAddress(host string) bool {
	ip := net.ParseIP(host)
	return host == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}

var assumedRole = regexp.MustCompile(`^arn:aws[\w-]*:sts::\d+:assumed-role/[^/]+/.`)

// SessionNameAdvice warns of a user whose name is that of one login, as EKS names those who assume a role. It is empty for any other.
func SessionNameAdvice(user authenticationv1.UserInfo) string {
	sessions := user.Extra["sessionName"]
	if !assumedRole.MatchString(user.Username) && (len(sessions) == 0 || sessions[0] == "" || !strings.Contains(user.Username, sessions[0])) {
		return ""
	}
	group := "GROUP"
	advice := "Give the role a Kubernetes group in its access entry, and grant that"
	if at := slices.IndexFunc(user.Groups, func(name string) bool { return !strings.HasPrefix(name, "system:") }); at >= 0 {
		group, advice = user.Groups[at], "Grant a group instead"
	}
	return fmt.Sprintf("the name %q has that of an AWS session in it, which may change at the next login. %s: %s",
		user.Username, advice, shell.Command("fleetlens", "grant", group, "--group", "--role", "ROLE", "--all-clusters", "-A"))
}

// hostPlatform returns text by which the symptoms know the host.
func (e *examination) hostPlatform() string {
	version, err := e.caller.Discovery().ServerVersion()
	if err != nil {
		return e.Root.Host
	}
	return version.GitVersion + " " + e.Root.Host
}

// whyNoPod returns what the server's pods, or the refusals to create them, say. It is empty if that cannot be read.
func (e *examination) whyNoPod(ctx context.Context, namespace, service string) string {
	core := e.caller.CoreV1()
	served, err := core.Services(namespace).Get(ctx, service, metav1.GetOptions{})
	if err != nil || len(served.Spec.Selector) == 0 {
		return ""
	}
	pods, err := core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(metav1.SetAsLabelSelector(served.Spec.Selector))})
	if err != nil {
		return ""
	}
	if len(pods.Items) > 0 {
		return whyNotRunning(pods.Items)
	}
	events, err := core.Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	return slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}

// whyNotRunning returns the first cause that some pods give, or "".
func whyNotRunning(pods []corev1.Pod) string {
	for _, pod := range pods {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
				return strings.TrimSpace(fmt.Sprintf("pod %s has no node: %s", pod.Name, c.Message))
			}
		}
		for _, c := range pod.Status.ContainerStatuses {
			if ended := c.LastTerminationState.Terminated; ended != nil && !c.Ready {
				return strings.TrimSpace(fmt.Sprintf("pod %s has ended with %s %s", pod.Name, ended.Reason, ended.Message))
			} else if waiting := c.State.Waiting; waiting != nil {
				return strings.TrimSpace(fmt.Sprintf("pod %s waits in %s %s", pod.Name, waiting.Reason, waiting.Message))
			}
		}
	}
	return ""
}
