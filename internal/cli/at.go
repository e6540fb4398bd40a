package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"fleetlens.io/fleetlens/internal/cli/report"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

const howToRecord = `Start one with fleetlens local --history-dir DIR, and run this again with the KUBECONFIG that it prints.
Without a record, fleetlens changes shows what the clusters remember`

type atCommand struct {
	*client
	scope string
}

func newAtCommand(streams genericiooptions.IOStreams) *cobra.Command {
	// The command's kubeconfig copies the file's entries, so flags that would override those are left out.
	c := &atCommand{client: &client{IOStreams: streams, ConfigFlags: &genericclioptions.ConfigFlags{KubeConfig: new(""), Context: new(""), Timeout: new("0")}}}
	cmd := &cobra.Command{
		Use:   "at TIME [flags] -- COMMAND [ARG...]",
		Short: "Run kubectl, k9s or fleetlens on the fleet as it was",
		Long: `Run a command with a kubeconfig in which the fleet is as it was at a time, and read-only.

TIME is a time ago (20m, 2h30m, 3d), a local clock time (14:05), a local date and time, or RFC 3339.
It takes a server that was recording then: fleetlens serve or fleetlens local, with --history-dir.
The exit code is the command's.`,
		Example: `  fleetlens at 14:05 -- kubectl get pods -A
  fleetlens at 20m ago -- fleetlens problems
  fleetlens at 2026-03-01T14:05:00Z --scope eu-1 -- k9s`,
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			if dash < 1 || dash == len(args) {
				return errors.New("at takes a time, -- and a command, as in: fleetlens at 20m -- kubectl get pods -A")
			}
			at, err := report.ParseMoment(strings.Join(args[:dash], " "), time.Now())
			if err != nil {
				return err
			}
			return c.run(cmd.Context(), at.Truncate(time.Microsecond), args[dash:]) // a query has no finer times
		},
	}
	cmd.Flags().StringVar(&c.scope, "scope", "", "The scope or the member to show. The default is the context's, or else view.")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nPut -- before the command and its flags, or see '%s --help'", err, cmd.CommandPath())
	})
	return c.bind(cmd)
}

func (c *atCommand) run(ctx context.Context, at time.Time, command []string) error {
	if _, err := exec.LookPath(command[0]); err != nil {
		return &exitError{code: 127, cause: err}
	}
	config, err := c.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return err
	}
	if config.CurrentContext = cmp.Or(*c.Context, config.CurrentContext); config.CurrentContext == "" {
		return errors.New("the past is kept by a server that records, and the kubeconfig has no current context that leads to one.\n" + howToRecord)
	}
	root, where, err := c.rootAndPlace()
	if err != nil {
		return err
	}
	if where.scope == "" {
		if isHost, err := knownHost(root.Host).ask(ctx, rest.CopyConfig(root), cmp.Or(root.Timeout, lonePatience)); err != nil {
			return fmt.Errorf("%s: %w", root.Host, err)
		} else if !isHost {
			return fmt.Errorf("the past is kept by a server that records, and context %q leads to none.\n%s", config.CurrentContext, howToRecord)
		}
	}
	where.scope, where.at = cmp.Or(c.scope, where.scope, fleetv1alpha1.ScopeView), &metav1.MicroTime{Time: at}
	if where, err = c.check(ctx, root, where, command[0]); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "fleetlens-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	file := filepath.Join(scratch, "kubeconfig")
	if err := clientcmd.WriteToFile(*pastKubeconfig(&config, where), file); err != nil { // with the mode 0600
		return err
	}
	fmt.Fprintf(c.ErrOut, "Showing %s as it was at %s, read-only\n", describeScope(where.scope), report.InFull(at))
	// kubectl would keep a folder of discovery for each time that was ever asked about.
	return runChild(c.IOStreams, command, clientcmd.RecommendedConfigPathEnvVar+"="+file, "KUBECACHEDIR="+filepath.Join(scratch, "cache"))
}

func describeScope(scope string) string {
	if slices.Contains([]string{fleetv1alpha1.ScopeAll, fleetv1alpha1.ScopeView, fleetv1alpha1.ScopeQualified}, scope) {
		return "the fleet"
	}
	return scope
}

// check asks the server whether it can show a place, since kubectl and k9s would bury its reason under failures of
// discovery. It returns the place that suits the program.
func (c *atCommand) check(ctx context.Context, root *rest.Config, where place, program string) (place, error) {
	root.WarningHandler = rest.NoWarnings{} // the command gets those that concern what it reads
	fleet, err := versioned.NewForConfig(root)
	if err != nil {
		return where, err
	}
	asker := &report.Asker{Queries: fleet.SearchV1alpha1().Queries(), At: where.at}
	if isK9s(program) && c.scope == "" && (where.scope == fleetv1alpha1.ScopeAll || where.scope == fleetv1alpha1.ScopeView) {
		if err := asker.CheckPast(ctx, fleetv1alpha1.ScopeQualified); !apierrors.IsForbidden(err) {
			where.scope = fleetv1alpha1.ScopeQualified
			return where, err
		}
		fmt.Fprintln(c.ErrOut, "Warning: you may not use the scope qualified, so k9s shows only one of the objects that share a name")
	}
	return where, asker.CheckPast(ctx, where.scope)
}

// pastKubeconfig returns the contexts that lead to a fleet, each moved to a time in the past, and the current one to a
// scope too. It has no other context, since that would lead to the present.
func pastKubeconfig(present *clientcmdapi.Config, to place) *clientcmdapi.Config {
	past, root := clientcmdapi.NewConfig(), strings.TrimSuffix(to.root, "/")
	past.CurrentContext = present.CurrentContext
	for name, context := range present.Contexts {
		cluster := present.Clusters[context.Cluster].DeepCopy()
		if cluster == nil {
			continue
		}
		from, err := placeOf(cluster.Server)
		if name == present.CurrentContext {
			from.scope = to.scope
		} else if err != nil || strings.TrimSuffix(from.root, "/") != root {
			continue
		}
		cluster.Server = root + searchv1alpha1.PastPath(cmp.Or(from.scope, fleetv1alpha1.ScopeView), to.at.Time)
		past.Clusters[name], past.Contexts[name] = cluster, context.DeepCopy()
		past.Contexts[name].Cluster = name // contexts that shared a cluster may now differ in their scope
		if user := present.AuthInfos[context.AuthInfo]; user != nil {
			past.AuthInfos[context.AuthInfo] = user
		}
	}
	return past
}
