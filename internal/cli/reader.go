package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/server"
	"fleetlens.io/fleetlens/internal/source/kubeconfig"
)

// reader is the client of a command that only reads. It asks the fleet that the current context leads to. Where
// there is none, it makes one of the kubeconfig's contexts, in this process.
type reader struct {
	*client
	completeness
	options *server.LocalOptions
	// wantsHost takes the current context for a host, even if it has no fleet.
	wantsHost bool
	// local is set while a command runs on the kubeconfig's contexts.
	local *server.Local
	// progress is set while a command runs.
	progress *progress
}

func newReader(streams genericiooptions.IOStreams) *reader {
	r := &reader{client: newClient(streams), options: server.NewLocalOptions()}
	r.options.ForCommand = true
	return r
}

// bind gives a command the flags that say what to read, and how much of it must answer.
func (r *reader) bind(cmd *cobra.Command) *cobra.Command {
	r.addCompletenessFlag(cmd.Flags())
	r.bindMembers(cmd)
	r.client.bind(cmd)
	completeFlags(cmd, map[string]cobra.CompletionFunc{"cluster": inList(r.completeClusters), "baseline": r.completeClusters, "kind": inList(r.completeKinds)})
	return cmd
}

func (r *reader) bindMembers(cmd *cobra.Command) {
	r.options.AddMemberFlags(cmd.Flags())
	completeFlags(cmd, map[string]cobra.CompletionFunc{"contexts": inList(r.completeContexts)})
}

// reading returns a command's RunE, in which root leads to the fleet.
func (r *reader) reading(read func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return r.verdict(r.connect(cmd, func(ctx context.Context) error { return read(ctx, args) }))
	}
}

// connect calls use once root leads to a fleet.
func (r *reader) connect(cmd *cobra.Command, use func(context.Context) error) error {
	if err := r.options.Validate(); err != nil {
		return err
	}
	useContexts, err := r.usesContexts(cmd.Context(), cmd.Flags())
	if err != nil {
		return err
	}
	r.progress = newProgress(r.ErrOut, &r.completeness)
	if !useContexts {
		defer r.progress.show(nil)()
		return use(cmd.Context())
	}
	if err := r.openContexts(cmd.Context()); err != nil {
		return err
	}
	defer r.progress.show(r.local.Fleet.Loading)()
	return r.local.Run(cmd.Context(), use)
}

// openContexts makes a fleet of the kubeconfig's contexts, which has yet to be run.
func (r *reader) openContexts(ctx context.Context) (err error) {
	r.options.Kubeconfig = *r.KubeConfig
	if loaded, err := r.ToRawKubeConfigLoader().RawConfig(); err == nil {
		r.options.Loaded = &loaded
	}
	if *r.Context != "" {
		r.options.Contexts = []string{*r.Context}
	}
	r.options.FitToMachine()
	quietServerLog()
	if r.local, err = r.options.Complete(ctx, r.progress); err != nil {
		return err
	}
	r.progress.say("%s", usedContexts(r.local.First))
	r.embedded = r.local.File.Root
	return nil
}

func usedContexts(reading *kubeconfig.Reading) string {
	var names []string
	for _, c := range reading.Contexts {
		if c.Skipped == "" || c.SameAs != "" {
			names = append(names, c.Name)
		}
	}
	if len(names) == 1 {
		return "Using 1 context of your kubeconfig: " + names[0]
	}
	return fmt.Sprintf("Using %d contexts of your kubeconfig: %s", len(names), strings.Join(names, ", "))
}

// namespace returns that of --namespace, or else the current context's.
func (r *reader) namespace() (string, error) {
	namespace, _, err := r.ToRawKubeConfigLoader().Namespace()
	if err != nil && r.local != nil { // the current context is missing or broken, and the others do not need it
		return cmp.Or(*r.Namespace, metav1.NamespaceDefault), nil
	}
	return namespace, err
}

// labelHint says how this fleet's members get labels.
func (r *reader) labelHint() string {
	if r.local == nil {
		return "on a host, kubectl label clusters.fleetlens.io sets them; for fleetlens local, its configuration file does"
	}
	return fmt.Sprintf(`label contexts in %s, as in members: [{match: "prod-*", labels: {env: prod}}]`,
		cmp.Or(r.options.Config, kubeconfig.SettingsPath(), "a file that --config names"))
}
