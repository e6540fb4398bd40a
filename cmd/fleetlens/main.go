// Fleetlens makes a fleet of Kubernetes clusters answer as one.
package main

import (
	"fmt"
	"os"

	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	basecli "k8s.io/component-base/cli"

	"fleetlens.io/fleetlens/internal/cli"
)

func main() {
	cmd := cli.NewCommand(genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr})
	cmd.SetContext(genericserver.SetupSignalContext())
	if err := basecli.RunNoErrOutput(cmd); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
