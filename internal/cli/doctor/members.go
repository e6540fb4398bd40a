package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cli/shell"
	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func (e *examination) checkMembers(ctx context.Context) Finding {
	list, err := e.fleet.SearchV1alpha1().Members().List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsForbidden(err):
		return broken(err, "Have an administrator bind you to the ClusterRole fleetlens-viewer, or run fleetlens doctor --as for you.")
	case err != nil:
		return broken(err, "Read the server's log.")
	case len(list.Items) == 0:
		return broken("the fleet has none", "Run fleetlens join NAME --member-context CONTEXT.")
	}
	e.members = Reached(list.Items, e.Scope)
	if len(e.members) == 0 {
		return broken("scope "+e.Scope+" reaches none", "Check its name and its targetCluster with kubectl get scopes.fleetlens.io.")
	}
	for _, name := range e.Members {
		if !e.examines(name) {
			return broken(fmt.Sprintf("scope %s has no member %q", e.Scope, name), "See the members with fleetlens status.")
		}
	}
	finding := ok("scope %s reaches %d", e.Scope, len(e.members))
	if len(e.Members) > 0 {
		e.members = slices.DeleteFunc(e.members, func(m searchv1alpha1.Member) bool { return !slices.Contains(e.Members, m.Name) })
	}
	return finding
}

func (e *examination) checkEachMember(ctx context.Context) []Finding {
	answers := AskEach(ctx, e.personScope, e.Scope, e.members, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods", Namespace: e.Namespace})
	mustAllow := len(e.Members) > 0 || !slices.ContainsFunc(answers, func(a Answer) bool { return a.Allowed })
	if list, err := e.fleet.FleetV1alpha1().Clusters().List(ctx, metav1.ListOptions{}); err == nil { // without them there is only less advice
		e.clusters = list.Items
	}
	var findings []Finding
	var usable []searchv1alpha1.Member
	for i, m := range e.members {
		finding := e.checkMember(m, answers[i], mustAllow)
		finding.Link = "member/" + m.Name
		if findings = append(findings, finding); finding.Verdict == OK {
			usable = append(usable, m)
		}
	}
	return slices.Concat(findings, e.checkTwins(), e.checkCoverage(ctx, usable))
}

func (e *examination) examines(name string) bool {
	return slices.ContainsFunc(e.members, func(m searchv1alpha1.Member) bool { return m.Name == name })
}

// specOf is empty if the caller may not read the Clusters.
func (e *examination) specOf(name string) fleetv1alpha1.ClusterSpec {
	if at := slices.IndexFunc(e.clusters, func(c fleetv1alpha1.Cluster) bool { return c.Name == name }); at >= 0 {
		return e.clusters[at].Spec
	}
	return fleetv1alpha1.ClusterSpec{}
}

func (e *examination) checkMember(m searchv1alpha1.Member, answer Answer, mustAllow bool) Finding {
	for _, kind := range []string{fleetv1alpha1.ConditionReady, fleetv1alpha1.ConditionSynced, fleetv1alpha1.ConditionRenewing} {
		if c := meta.FindStatusCondition(m.Status.Conditions, kind); c != nil && c.Status != metav1.ConditionTrue {
			fix := Remedy(m.Name, e.specOf(m.Name), *c)
			if e.user == "" {
				fix = localRemedy(*c)
			}
			return broken(fmt.Sprintf("not %s (%s): %s", kind, c.Reason, c.Message), "%s", fix)
		}
	}
	refusal := "it is ready and synced, but refuses to list pods in namespace " + e.Namespace
	switch {
	case answer.Err != nil && strings.Contains(answer.Err.Error(), "cannot impersonate"):
		answer.Reason = answer.Err.Error()
		fallthrough
	case strings.Contains(answer.Reason, "cannot impersonate"):
		return broken(answer.Reason, "Run fleetlens join %s again, with the user in --impersonate-users or the group in --impersonate-groups."+repeatFlags, m.Name)
	case answer.Err != nil:
		return broken(answer.Err, "Check the health of %s, and that the host allows create on proxying/proxy.", m.Name)
	case answer.Allowed:
		return ok("it is ready and synced, and lists pods in namespace %s", e.Namespace)
	case mustAllow && e.user == "":
		return broken(refusal, "Try another --namespace, or give the context's user a role there.")
	case mustAllow:
		return broken(refusal, "Try another --namespace, or have an administrator run %s.", e.grantCommand(m.Name))
	}
	return note("%s", refusal)
}

func (e *examination) grantCommand(cluster string) string {
	return shell.Command("fleetlens", "grant", e.user, "--role", "view", "--cluster", cluster, "--namespace", e.Namespace)
}

const (
	waitForIt = "Wait, and watch it with fleetlens status."
	// repeatFlags follows all advice to join again, which would otherwise widen a member that had been narrowed.
	repeatFlags = "\nWhen you join again, repeat the earlier flags: one that is left out returns to its default."
)

// localRemedy is Remedy for fleetlens local, where nothing has joined.
func localRemedy(condition metav1.Condition) string {
	if condition.Reason == member.ReasonConnecting || condition.Reason == "Syncing" {
		return waitForIt
	}
	return adviceFor(loginSymptoms, condition.Message) +
		"Try the member's context with kubectl and your own kubeconfig, and log in or correct it there. fleetlens local follows the change."
}

// Remedy says what to do about a member that is not Ready, Synced or Renewing, given that condition, and its spec if that is known.
func Remedy(name string, spec fleetv1alpha1.ClusterSpec, condition metav1.Condition) string {
	if spec.Connection == fleetv1alpha1.ConnectionAgent || condition.Reason == member.ReasonNoTunnel {
		return cmp.Or(agentRemedy(name, condition.Reason), generalRemedy(name, condition.Reason))
	}
	return memberAdvice(spec.APIEndpoint, condition) + generalRemedy(name, condition.Reason)
}

func generalRemedy(name, reason string) string {
	join := "fleetlens join " + name + " again"
	switch reason {
	case member.ReasonConnecting, "Syncing":
		return waitForIt
	case member.ReasonUnreachable:
		return "Check that the member is up, and that the server can reach its address. If the server needs another address than you do, run " +
			join + " with --endpoint or --member-proxy-url." + repeatFlags
	case member.ReasonUntrusted:
		return "Run " + join + ", with --member-ca-file if the authority is wrong, or --member-tls-server-name if the name is." + repeatFlags
	case member.ReasonBadCredentials:
		return "Run fleetlens rotate " + name + " for new tokens. If its accounts are gone, or a gateway refuses their tokens, run " + join +
			", with an --endpoint past any gateway." + repeatFlags
	case member.ReasonTokenExpired:
		return "Run fleetlens rotate " + name + " with an administrator's context for it in your kubeconfig, or put new tokens in its Secrets on the host."
	case member.ReasonRenewalFailed:
		return "Before that time, run " + join + " with --token-lifetime, which restores the rights that renewal needs. " +
			"If the server does not run as the service account fleetlens, bind its own to the ClusterRole fleetlens:tokens:" + name + " in its namespace." + repeatFlags
	case member.ReasonProviderFailed:
		return "What a plugin prints is never shown, since it may be a credential. To see it, run the provider's command in the server's pod, with kubectl exec."
	case "ProviderRefused":
		return "Give the provider one name in the Cluster, under the key credentialProvider of the Secret, and in the chart's credentialProviders.providers."
	case "SecretMissing", "SecretInvalid", "EndpointMismatch":
		return "Run " + join + ", which rewrites its Secrets." + repeatFlags
	case member.ReasonImpersonationFailed:
		return "Run " + join + " to restore the impersonator's role. If a gateway drops Impersonate-* headers, name an --endpoint past it." + repeatFlags
	case "InvalidSpec":
		return "Run " + join + " with the server's --namespace, or correct it with kubectl edit clusters.fleetlens.io " + name + "." + repeatFlags
	case "ListFailed", "Stale":
		return "If the list is forbidden, run " + join + " with the resource in --resources, or take it out of the registries. " +
			"Otherwise check the API that serves it in the member." + repeatFlags
	}
	return "Check the health of the member, and read the server's log."
}
