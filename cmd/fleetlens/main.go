// Fleetlens makes a fleet of Kubernetes clusters answer as one.
package main

import (
	"os"

	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	basecli "k8s.io/component-base/cli"

	"fleetlens.io/fleetlens/internal/cli"
)

func main() {
	ctx := genericserver.SetupSignalContext()
	cmd := cli.NewCommand(genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr})
	cli.InvokedAs(cmd, os.Args)
	cmd.SetContext(ctx)
	os.Exit(cli.Report(ctx, os.Stderr, basecli.RunNoErrOutput(cmd)))
}
