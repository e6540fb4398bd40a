package doctor

import (
	"fleetlens.io/fleetlens/internal/cli/shell"
	"fleetlens.io/fleetlens/internal/member"
)

// AgentLabel is on the pods of a member's agent, with the member's name.
const AgentLabel = "fleetlens.io/agent-of"

// AccountsNamespace is where a new member's service accounts and its agent go. In kube-system they would share the
// scheduler's priority level, and some platforms refuse them there.
const AccountsNamespace = "fleetlens-access"

// AgentLogCommand shows the log of a member's agents, when it is run against that member.
func AgentLogCommand(namespace, member string) string {
	return shell.Command("kubectl", "logs", "--namespace", namespace, "--selector", AgentLabel+"="+member)
}

// agentRemedy is for the reasons that have another cure in a member with an agent, and is empty for the rest.
func agentRemedy(name, reason string) string {
	join := "fleetlens join " + name + " --agent again"
	log := "in the member, run " + AgentLogCommand(AccountsNamespace, name) + ", or the same in its --member-namespace."
	switch reason {
	case member.ReasonNoTunnel:
		return "Check that the agent runs and can reach the host. Its log says why not: " + log + " If its token has expired, run " + join + "." + repeatFlags
	case member.ReasonUnreachable:
		return "Check that the member's API server is up, and that no network policy keeps the agent's pods from it."
	case member.ReasonBadCredentials:
		return "The agent's service account has gone or been replaced. Run " + join + ", and then restart its Deployment." + repeatFlags
	case member.ReasonImpersonationFailed:
		return "Run " + join + " to restore its role. For identity: Shared, add --identity Shared --allow-shared-identity." + repeatFlags
	case "ListFailed", "Stale":
		return "If the list is refused, run " + join + " with the resource in --resources, or for Secrets with --allow-secrets, or exclude " + name +
			" from the registry. Otherwise check the API that serves it in the member." + repeatFlags
	}
	return ""
}
