package cli

import (
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const connectionAnnotation = "fleetlens.io/connection"

// addConnectionFlags adds kubectl's flags, and marks those that help lists apart.
func (c *client) addConnectionFlags(cmd *cobra.Command) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	c.AddFlags(flags)
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "namespace" {
			f.Annotations = map[string][]string{connectionAnnotation: nil}
		}
	})
	cmd.Flags().AddFlagSet(flags)
	completeFlags(cmd, map[string]cobra.CompletionFunc{"context": c.completeContexts, "member-context": c.completeContexts})
}

func isConnectionFlag(f *pflag.Flag) bool {
	_, marked := f.Annotations[connectionAnnotation]
	return marked
}

// listConnectionFlagsApart has the help of every command show its own flags first.
func listConnectionFlagsApart(root *cobra.Command) {
	addFlagsByHeading()
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), ".LocalFlags.FlagUsages", "flagsByHeading .LocalFlags", 1))
}

// addFlagsByHeading writes to a map that all of cobra's commands share, so it does that only once.
var addFlagsByHeading = sync.OnceFunc(func() {
	cobra.AddTemplateFunc("flagsByHeading", func(all *pflag.FlagSet) string {
		own, connection := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
		own.SortFlags = all.SortFlags
		all.VisitAll(func(f *pflag.Flag) {
			if isConnectionFlag(f) {
				connection.AddFlag(f)
			} else {
				own.AddFlag(f)
			}
		})
		if !connection.HasFlags() {
			return own.FlagUsages()
		}
		return own.FlagUsages() + "\nConnection flags, as in kubectl:\n" + connection.FlagUsages()
	})
})
