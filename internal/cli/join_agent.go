package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"fleetlens.io/fleetlens/internal/cli/onboard"
	"fleetlens.io/fleetlens/internal/member/satoken"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// maxAgents leaves room, among the tunnels that the server takes of one member, for those of a rolling update.
const maxAgents = 5

// agentFlags are those of join that install an agent.
type agentFlags struct {
	isOn, allowShared bool
	// own has the flags that mean nothing without --agent.
	own *pflag.FlagSet
}

func addAgentFlags(flags *pflag.FlagSet, join *onboard.Join) *agentFlags {
	f, a := &agentFlags{own: pflag.NewFlagSet("agent", pflag.ContinueOnError)}, &join.Agent
	flags.BoolVar(&f.isOn, "agent", false, "Install an agent in the member, which connects to the host. The host then keeps no credential of the member.")
	f.own.StringVar(&a.Image, "image", "", "The agent's image, which is the server's.")
	f.own.StringSliceVar(&a.PullSecrets, "image-pull-secrets", nil, "Secrets in the member's namespace with which to pull the agent's image.")
	f.own.Int32Var(&a.Replicas, "agent-replicas", 2, fmt.Sprintf("How many agents to run, up to %d. One serves, and the others stand by.", maxAgents))
	f.own.BoolVar(&a.AllowSecrets, "allow-secrets", false, "Have the agent let the host cache the member's Secrets.")
	f.own.BoolVar(&f.allowShared, "allow-shared-identity", false, "Have the agent agree to --identity Shared, by which the host can act as the member's own users and groups.")
	f.own.StringVar(&a.HostEndpoint, "host-endpoint", "", "The URL at which the agent reaches the host, if not its context's.")
	f.own.StringVar(&a.HostCAFile, "host-ca-file", "", "The authority by which the agent trusts the host, if not its context's.")
	f.own.StringVar(&a.HostTLSServerName, "host-tls-server-name", "", "The name that the agent expects in the host's certificate, if not its context's.")
	f.own.StringVar(&a.HostProxyURL, "host-proxy-url", "", "A proxy through which the agent reaches the host.")
	flags.DurationVar(&join.TokenLifetime, "token-lifetime", 0,
		"Use tokens that expire after this time, and that the server renews. With --agent, the lifetime of the agent's token for the host, by default 720h.")
	flags.AddFlagSet(f.own)
	return f
}

// complete refuses flags that do not fit the way of joining, and notes that way in the join.
func (f *agentFlags) complete(flags *pflag.FlagSet, join *onboard.Join) (err error) {
	if flags.Changed("token-lifetime") && (join.TokenLifetime < satoken.MinLifetime || join.TokenLifetime > satoken.MaxLifetime) {
		return fmt.Errorf("--token-lifetime must be at least %s, and at most %s", satoken.MinLifetime, satoken.MaxLifetime)
	}
	if !f.isOn {
		f.own.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				err = fmt.Errorf("--%s needs --agent", flag.Name)
			}
		})
		return err
	}
	for _, name := range []string{"endpoint", "member-ca-file", "member-tls-server-name", "member-proxy-url"} {
		if isForJoining := name == "member-ca-file" && flags.Changed("from"); flags.Changed(name) && !isForJoining {
			return fmt.Errorf("--%s says how the server reaches the member, which with --agent it does not: the --host-* flags say how the agent reaches the host", name)
		}
	}
	switch isShared := join.Spec.Identity == fleetv1alpha1.IdentityShared; {
	case join.Agent.Image == "":
		return errors.New("--agent needs --image: the one that the server runs, from a registry that the member can pull from")
	case join.Agent.Replicas < 1 || join.Agent.Replicas > maxAgents:
		return fmt.Errorf("--agent-replicas must be between 1 and %d", maxAgents)
	case isShared && !f.allowShared:
		return errors.New("with --identity Shared, whoever takes the host over can act as the member's own users and groups: to agree to that, add --allow-shared-identity")
	case f.allowShared && !isShared:
		return errors.New("--allow-shared-identity needs --identity Shared")
	case join.Agent.AllowSecrets && len(join.Resources) > 0:
		return errors.New("--allow-secrets cannot be used with --resources: name secrets among those")
	}
	join.Spec.Connection = fleetv1alpha1.ConnectionAgent
	return nil
}
