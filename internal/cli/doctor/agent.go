package doctor

// AgentLabel is on the pods of a member's agent, with the member's name.
const AgentLabel = "fleetlens.io/agent-of"

// AccountsNamespace is where a new member's service accounts and its agent go. In kube-system they would share the
// scheduler's priority level, and some platforms refuse them there.
const AccountsNamespace = "fleetlens-access"

// AgentLogCommand shows the log of a member's agents, when it is run against that member.
func AgentLogCommand(namespace, member string) string {
	return Command("kubectl", "logs", "--namespace", namespace, "--selector", AgentLabel+"="+member)
}
