package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func adminCommands(genericiooptions.IOStreams) []*cobra.Command { return nil }
