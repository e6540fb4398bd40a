// Package cli holds the fleetlens commands. All but those that run a server are clients of its API.
package cli

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// NewCommand returns the fleetlens command.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	root := &cobra.Command{
		Use:   "fleetlens",
		Short: "Make a fleet of Kubernetes clusters answer as one",
		Example: `  # Find what is broken in any cluster of your kubeconfig
  fleetlens problems

  # List the pods of them all
  fleetlens local -- kubectl get pods -A`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetVersionTemplate(versionLine())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee '%s --help' for usage", err, cmd.CommandPath())
	})
	listConnectionFlagsApart(root)
	root.AddCommand(
		newLocalCommand(streams), newServeCommand(), newIndexCommand(), newAgentCommand(), newVersionCommand(),
		newJoinCommand(streams), newUnjoinCommand(streams), newRotateCommand(streams),
		newGrantCommand(streams), newRevokeCommand(streams), newGrantsCommand(streams),
		newKubeconfigCommand(streams), newStatusCommand(streams), newDoctorCommand(streams), newCanICommand(streams),
		newWebhookConfigCommand(streams),
		newSearchCommand(streams), newTreeCommand(streams), newDriftCommand(streams),
		newProblemsCommand(streams), newCheckCommand(streams), newImagesCommand(streams), newReleasesCommand(streams), newCapacityCommand(streams),
		newChangesCommand(streams), newAtCommand(streams),
		newDiffCommand(streams), newApplyCommand(streams), newRevertCommand(streams),
		newLogsCommand(streams),
		newNodesCommand(streams), newUICommand(streams), newMCPCommand(streams),
	)
	return root
}

// InvokedAs gives the command the program's arguments, and fits it to the program's name. kubectl runs a plugin as
// kubectl-fleetlens, and asks kubectl_complete-fleetlens for its completions.
func InvokedAs(root *cobra.Command, argv []string) {
	args := argv[1:]
	switch strings.TrimSuffix(filepath.Base(argv[0]), ".exe") {
	case "kubectl_complete-fleetlens":
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	case "kubectl-fleetlens":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl fleetlens"}
		prefixExamples(root, regexp.MustCompile(`(?m)(^ +|-- |\| )fleetlens `))
	}
	root.SetArgs(args)
}

func prefixExamples(cmd *cobra.Command, invocation *regexp.Regexp) {
	cmd.Example = invocation.ReplaceAllString(cmd.Example, "${1}kubectl fleetlens ")
	for _, sub := range cmd.Commands() {
		prefixExamples(sub, invocation)
	}
}
