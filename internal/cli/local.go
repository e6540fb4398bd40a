package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/server"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

type localCommand struct {
	genericiooptions.IOStreams
	completeness
	options *server.LocalOptions
	// command is what follows --, and scratch is a folder that lasts as long as it does.
	command []string
	scratch string
	// ui says whether the dashboard is served too.
	ui        bool
	dashboard dashboard
}

func newLocalCommand(streams genericiooptions.IOStreams) *cobra.Command {
	l := &localCommand{IOStreams: streams, options: server.NewLocalOptions(), dashboard: dashboard{IOStreams: streams}}
	cmd := &cobra.Command{
		Use:   "local [flags] [-- COMMAND [ARG...]]",
		Short: "Serve the contexts of your kubeconfig as one cluster",
		Long: `Serve the contexts of your kubeconfig as one cluster, on this machine alone.

Nothing is installed on any cluster, and each is asked with its context's own credentials. Your kubeconfig is
followed, and never changed. The fleet gets one of its own, with the contexts all, qualified and view, one for each
member and each --scope, and fleetlens for the server's root.

With a COMMAND, the fleet lasts as long as that does, and the exit code is the command's.`,
		Example: `  # List the pods of every cluster
  fleetlens local -- kubectl get pods -A

  # Browse the production clusters, and change nothing
  fleetlens local --contexts '*prod*' --read-only -- k9s

  # Open the dashboard
  fleetlens local --ui

  # Serve until Ctrl-C, for other terminals
  fleetlens local --scope prod='prod-*'
  kubectl --kubeconfig ~/.kube/fleetlens --context prod get nodes`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q: put -- before a command, and quotes around a glob", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if l.ui && len(args) > 0 {
				return errors.New("--ui does not go with a command: run that in another terminal")
			}
			if !l.ui && (cmd.Flags().Changed("ui-port") || cmd.Flags().Changed("ui-open")) {
				return errors.New("--ui-port and --ui-open need --ui")
			}
			if !cmd.Flags().Changed("on-demand-memory") {
				l.options.FitToMachine()
			}
			l.command, l.options.ForCommand = args, len(args) > 0
			return l.verdict(l.run(cmd.Context()))
		},
	}
	cmd.Flags().SortFlags = false
	l.options.AddFlags(cmd.Flags())
	l.addCompletenessFlag(cmd.Flags())
	cmd.Flags().BoolVar(&l.ui, "ui", false, "Serve the dashboard too.")
	l.dashboard.addFlags(cmd.Flags(), "ui-")
	contexts := newClient(streams)
	contexts.KubeConfig = &l.options.Kubeconfig
	completeFlags(cmd, map[string]cobra.CompletionFunc{"contexts": inList(contexts.completeContexts)})
	return cmd
}

func (l *localCommand) run(ctx context.Context) error {
	if err := l.options.Validate(); err != nil {
		return err
	}
	quietServerLog()
	progress := newProgress(l.ErrOut, &l.completeness)
	folder := clientcmd.RecommendedConfigDir
	if len(l.command) > 0 {
		var err error
		if _, err = exec.LookPath(l.command[0]); err != nil {
			return &exitError{code: 127, cause: err}
		}
		l.scratch, err = os.MkdirTemp("", "fleetlens-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(l.scratch)
		folder = l.scratch
		// k9s keys objects by name, so it would show one of each name's copies.
		if isK9s(l.command[0]) {
			l.options.CurrentContext = fleetv1alpha1.ScopeQualified
			defer progress.holdBack()() // and it takes the whole screen
		}
	}
	var err error
	l.options.WriteKubeconfig, err = filepath.Abs(cmp.Or(l.options.WriteKubeconfig, filepath.Join(folder, "fleetlens")))
	if err != nil {
		return err
	}
	local, err := l.options.Complete(ctx, progress)
	if err != nil {
		return err
	}
	return local.Run(ctx, func(ctx context.Context) error { return l.ready(ctx, local, progress) })
}

// quietServerLog discards the log of a server in this process, unless -v asks for it.
func quietServerLog() {
	if !klog.V(1).Enabled() {
		klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	}
}

// ready runs once the server answers at local.File.Root. The server ends when it returns.
func (l *localCommand) ready(ctx context.Context, local *server.Local, progress *progress) error {
	if len(l.command) > 0 {
		return l.runCommand(local, progress)
	}
	fmt.Fprintf(l.Out, "Serving the fleet at %s until Ctrl-C. In another terminal:\n\n  %s\n  kubectl get pods -A\n\n",
		local.File.Root.Host, setKubeconfig(local.File.Path, runtime.GOOS, os.Getenv))
	group, ctx := errgroup.WithContext(ctx)
	if l.ui {
		group.Go(func() error { return l.dashboard.run(ctx, local.File.Root) })
	}
	progress.follow(ctx, local.Fleet.Members)
	return group.Wait()
}

func (l *localCommand) runCommand(local *server.Local, progress *progress) error {
	defer progress.show(local.Fleet.Loading)()
	cache, kept := filepath.Join(l.scratch, "cache"), server.CacheFolder(filepath.Join("kubectl", local.Fingerprint()))
	keepKubectlDiscovery(cache, kept, local.File.Root.Host)
	err := runChild(l.IOStreams, l.command, clientcmd.RecommendedConfigPathEnvVar+"="+local.File.Path, "KUBECACHEDIR="+cache)
	if progress.lacksAPIs.Load() {
		_ = os.RemoveAll(kept) // or kubectl get all would lack that member's kinds for hours, with no Warning
		if err != nil {        // perhaps for a kind that only that member has
			l.Partial()
		}
	}
	return err
}

// keepKubectlDiscovery has kubectl find what it discovered in an earlier run with the same members. kubectl names that
// folder after the server's port, which differs with each run. If this fails, kubectl only discovers again.
func keepKubectlDiscovery(cache, kept, address string) {
	link := filepath.Join(cache, "discovery", strings.ReplaceAll(strings.TrimPrefix(address, "https://"), ":", "_"))
	if kept != "" && os.MkdirAll(kept, 0o700) == nil && os.MkdirAll(filepath.Dir(link), 0o700) == nil {
		_ = os.Symlink(kept, link)
	}
}
