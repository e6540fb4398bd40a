package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/mcp"
	"fleetlens.io/fleetlens/internal/server"
)

// mcpCommand finds the fleet for each call of a tool, as a command that ran at that moment would.
type mcpCommand struct {
	// reader has the flags and, once a call has needed it, the fleet of the kubeconfig's contexts.
	*reader
	flags *pflag.FlagSet
	// given are the options as the flags have set them. Finding the fleet and starting it both change theirs.
	given   server.LocalOptions
	serving context.Context
	// mu guards the start of that fleet. A process can run only one.
	mu sync.Mutex
	// localFailure is set once it has ended.
	localFailure error
}

func newMCPCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c, options := &mcpCommand{reader: newReader(streams)}, mcp.Options{Version: version()}
	c.ConfigFlags = genericclioptions.NewConfigFlags(false) // which reads the kubeconfig anew each time
	c.options.ReadOnly, c.Namespace, options.Open = true, nil, c.open
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Let an assistant ask the fleet, by the Model Context Protocol",
		Long: `Serve the Model Context Protocol on standard input and output, for an assistant that starts this command.

Its tools ask what the commands that read do, as you. They work through a read-only scope, and never show a Secret's values.`,
		Example: `  # As the command of a server in the assistant's settings
  fleetlens mcp

  # Only some contexts of your kubeconfig
  fleetlens mcp --contexts 'prod-*'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.MaxBytes < mcp.MinMaxBytes {
				return fmt.Errorf("--max-bytes must be %d or more, not %d", mcp.MinMaxBytes, options.MaxBytes)
			} else if err := c.options.Validate(); err != nil {
				return err
			}
			c.flags, c.given, c.progress = cmd.Flags(), *c.options, newProgress(c.ErrOut, &c.completeness)
			options.Flags, options.LacksFlags = flagsToRepeat(c.flags), overridingFlag(c.flags) != ""
			return c.serve(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVar(&options.Scope, "scope", "", "A read-only scope to ask. The default is the context's if that is read-only, or else view.")
	cmd.Flags().IntVar(&options.MaxBytes, "max-bytes", mcp.DefaultMaxBytes, "The most text in one answer.")
	c.bindMembers(cmd)
	return c.client.bind(cmd)
}

func (c *mcpCommand) serve(ctx context.Context, options mcp.Options) error {
	// The streams keep the real files. client-go would otherwise prompt on them, and hand one to a credential plugin.
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	os.Stdin, os.Stdout = nothing, os.Stderr

	serving, stop := context.WithCancel(ctx)
	defer stop()
	c.serving = serving
	return mcp.Serve(serving, io.NopCloser(c.In), unclosed{c.Out}, options)
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// flagsToRepeat returns those that lead another command to the same fleet. The ones that may be credentials are not among them.
func flagsToRepeat(flags *pflag.FlagSet) (words []string) {
	flags.Visit(func(f *pflag.Flag) {
		value := f.Value.String()
		if list, isList := f.Value.(pflag.SliceValue); isList {
			value = strings.Join(list.GetSlice(), ",")
		}
		if path, err := filepath.Abs(value); err == nil && value != "" && (f.Name == "kubeconfig" || f.Name == "config") {
			value = path // the user's terminal is in another folder
		}
		if slices.Contains([]string{"kubeconfig", "context", "contexts", "config"}, f.Name) {
			words = append(words, "--"+f.Name+"="+value)
		}
	})
	return words
}

func (c *mcpCommand) open(ctx context.Context) (fleet mcp.Fleet, err error) {
	var warning strings.Builder
	r := &reader{client: &client{ConfigFlags: c.ConfigFlags, IOStreams: genericiooptions.IOStreams{ErrOut: &warning}}, options: new(c.given)}
	useContexts, err := r.usesContexts(ctx, c.flags)
	if err != nil {
		return fleet, err
	}
	if useContexts {
		if err := c.startLocal(); err != nil {
			return fleet, err
		}
		r.local, r.embedded, fleet.IsReadOnly, fleet.Missing = c.local, c.embedded, true, map[string]string{}
		for name, cause := range *c.progress.broken.Load() {
			fleet.Missing[name] = fmt.Sprintf("Warning: context %q is skipped: %s", name, cause)
		}
		if r.partial.Load() { // the current context may be a host that is down
			loaded, _ := r.ToRawKubeConfigLoader().RawConfig() // usesContexts has just read it
			fleet.Missing[cmp.Or(*c.Context, loaded.CurrentContext)] = strings.TrimSpace(warning.String())
		}
	}
	fleet.LabelHint = r.labelHint()
	fleet.Root, fleet.ContextScope, err = r.root()
	return fleet, err
}

// startLocal starts the fleet of the kubeconfig's contexts, unless it has been. It follows the kubeconfig, and drops
// what has not been asked for in a while, as fleetlens local does.
func (c *mcpCommand) startLocal() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.embedded != nil {
		return c.localFailure
	}
	if err := c.openContexts(c.serving); err != nil {
		return err
	}
	ready := make(chan error, 2)
	go func() {
		err := c.local.Run(c.serving, func(ctx context.Context) error {
			ready <- nil
			<-ctx.Done()
			return nil
		})
		err = errors.Join(errors.New("the server of your contexts has ended: start fleetlens mcp again"), err)
		ready <- err
		c.mu.Lock()
		defer c.mu.Unlock()
		c.localFailure = err
	}()
	c.localFailure = <-ready
	return c.localFailure
}
