package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"fleetlens.io/fleetlens/internal/cli/doctor"
	"fleetlens.io/fleetlens/internal/cli/inventory"
	"fleetlens.io/fleetlens/internal/cli/onboard"
)

// joinFrom is join for all the clusters of an inventory.
type joinFrom struct {
	administrator
	// template has the flags that are the same for each cluster.
	template *onboard.Join
	yes      *bool

	flags               *pflag.FlagSet
	options             inventory.Options
	choice              inventory.Planner
	context, kubeconfig string
	selector            string
}

// addJoinFrom gives the join command its form with --from.
func addJoinFrom(cmd *cobra.Command, p *planner, template *onboard.Join, agent *agentFlags, yes *bool) {
	j := &joinFrom{administrator: administrator{planner: p}, template: template, yes: yes, flags: pflag.NewFlagSet("", pflag.ContinueOnError)}
	flags := j.flags
	flags.StringVar(&j.options.Kind, "from", "", "Join every cluster of an inventory: "+strings.Join(inventory.Kinds(), ", ")+".")
	flags.StringVar(&j.context, "from-context", "", "The context of the cluster that holds the inventory, if not the host.")
	flags.StringVar(&j.kubeconfig, "from-kubeconfig", "", "The kubeconfig that is the inventory, or that reaches it, if not the host's.")
	flags.StringVar(&j.options.Namespace, "from-namespace", "", "The inventory's namespace. The default is argocd for Argo CD, and all for Cluster API.")
	flags.StringVar(&j.selector, "from-selector", "", "With --from, only the entries with these labels, such as env=prod.")
	flags.StringSliceVar((*[]string)(&j.choice.Include), "include", nil, "With --from, only the entries that match one of these globs.")
	flags.StringSliceVar((*[]string)(&j.choice.Exclude), "exclude", nil, "With --from, leave alone the entries that match one of these globs.")
	flags.StringToStringVar(&j.choice.Renames, "rename", nil, "With --from, the names of new members, each as ENTRY=NAME.")
	flags.BoolVar(&j.choice.Prune, "prune", false, "With --from, remove the members that this inventory has joined and no longer has.")
	flags.BoolVar(&j.choice.Adopt, "adopt", false, "With --from, take over the members that were joined by hand or from another inventory.")
	flags.StringVar(&j.options.Source, "source", "", "With --from, a name by which the inventory knows its members, wherever it is read.")
	flags.StringArrayVar(&j.options.Consent.Commands, "allow-command", nil,
		`With --from, a command that a Secret may run on this machine, and perhaps its first arguments, such as "aws eks get-token".`)
	flags.StringSliceVar(&j.options.Consent.Env, "allow-env", nil, "With --from, the environment variables that a Secret may set for an allowed command.")
	flags.StringVar(&j.options.ProviderFile, "clusterprofile-provider-file", "", "The credential plugins for --from clusterprofile.")
	cmd.Flags().AddFlagSet(flags)
	completeFlags(cmd, map[string]cobra.CompletionFunc{
		"from": cobra.FixedCompletions(inventory.Kinds(), cobra.ShellCompDirectiveNoFileComp), "from-context": p.completeContexts,
	})

	cmd.Long += `

With --from, it joins every cluster of an inventory, with its labels. It shows a plan and, on a terminal, asks. The
inventory's credentials are used only to make the accounts. A cluster that fails stops no other, and the exit code is then 1.`
	cmd.Example += `

  # See what joining Argo CD's clusters would do
  fleetlens join --from argocd --dry-run

  # Follow Cluster API: join what is new, and remove what has gone
  fleetlens join --from cluster-api --from-context management --prune`
	checkArgs, joinOne := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := j.checkFlags(cmd, args); err != nil || flags.Changed("from") {
			return err
		}
		return checkArgs(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !flags.Changed("from") {
			return joinOne(cmd, args)
		}
		if err := agent.complete(cmd.Flags(), template); err != nil {
			return err
		}
		if err := checkJoinFlags(cmd, p, template); err != nil {
			return err
		}
		return j.run(cmd.Context())
	}
}

// checkFlags refuses each flag that would have no effect.
func (j *joinFrom) checkFlags(cmd *cobra.Command, args []string) (err error) {
	kind := j.options.Kind
	j.flags.VisitAll(func(f *pflag.Flag) {
		switch value := f.Value.String(); {
		case f.Changed && !j.flags.Changed("from"):
			err = fmt.Errorf("--%s needs --from", f.Name)
		case f.Changed && (strings.TrimSpace(value) == "" || value == "[]"): // an empty shell variable must not pick, or prune, everything
			err = fmt.Errorf("--%s is empty", f.Name)
		}
	})
	switch {
	case err != nil || !j.flags.Changed("from"):
		return err
	case !slices.Contains(inventory.Kinds(), kind):
		return fmt.Errorf("--from is %q, and must be one of %s", kind, strings.Join(inventory.Kinds(), ", "))
	case len(args) > 0:
		return errors.New("--from takes the names from the inventory: pick entries with --include, and name them with --rename")
	}
	for _, flag := range []string{"member-context", "member-kubeconfig", "endpoint", "member-tls-server-name"} {
		if cmd.Flags().Changed(flag) {
			return fmt.Errorf("--%s is for one cluster, and cannot be used with --from: the inventory is found by --from-context and --from-kubeconfig", flag)
		}
	}
	withSecrets := []string{inventory.ArgoCD, inventory.ClusterAPI}
	for flag, kinds := range map[string][]string{
		"from-context":   inventory.Kinds()[1:],
		"from-namespace": {inventory.ArgoCD, inventory.ClusterAPI, inventory.ClusterProfile},
		"allow-command":  withSecrets, "allow-env": withSecrets, "clusterprofile-provider-file": {inventory.ClusterProfile},
	} {
		if j.flags.Changed(flag) && !slices.Contains(kinds, kind) {
			return fmt.Errorf("--%s is only for --from %s", flag, strings.Join(kinds, ", "))
		}
	}
	if kind == inventory.ClusterProfile && !j.flags.Changed("from-namespace") {
		return errors.New("--from clusterprofile needs --from-namespace: whoever may write a profile there chooses the address that your plugin's token is sent to")
	}
	if j.choice.Selector, err = labels.Parse(j.selector); err != nil {
		return fmt.Errorf("--from-selector: %w", err)
	}
	return nil
}

// readInventory reads it with the host's credentials only if it is on the host.
func (j *joinFrom) readInventory(ctx context.Context) (*inventory.Inventory, error) {
	j.options.Path = cmp.Or(j.kubeconfig, *j.KubeConfig)
	if j.options.Kind == inventory.Kubeconfig {
		return inventory.Read(ctx, j.options)
	}
	hub := j.client
	if j.context+j.kubeconfig != "" {
		hub = newClient(j.IOStreams)
		hub.KubeConfig, hub.Context, hub.Timeout = &j.options.Path, &j.context, j.Timeout
	}
	config, scope, err := hub.root()
	if err != nil {
		return nil, fmt.Errorf("the inventory's kubeconfig: %w", err)
	} else if scope != "" && hub != j.client {
		return nil, fmt.Errorf("the inventory's context is the fleet's scope %s: name one that reaches the cluster directly", scope)
	}
	j.options.Cluster = config
	return inventory.Read(ctx, j.options)
}

// readFleet tells the planner of the host and its members.
func (j *joinFrom) readFleet(ctx context.Context) error {
	fleet, err := j.fleet()
	if err != nil {
		return err
	}
	config, _, err := j.root()
	if err != nil {
		return err
	}
	clusters, err := fleet.FleetV1alpha1().Clusters().List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the host, %s, has no Cluster resource: install Fleetlens there, or name the host with --context", config.Host)
	} else if err != nil {
		return fmt.Errorf("host: %w", err)
	}
	j.choice.Members, j.choice.HostServer = clusters.Items, config.Host
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	if j.choice.HostID, err = doctor.Identify(ctx, kube); err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("host: %w", err)
	}
	return nil
}
