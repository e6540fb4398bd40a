// Command image wraps fleetlens binaries in an OCI image, and writes it to an archive or pushes it to a registry.
// It is a module of its own, so that programs which import Fleetlens do not inherit a registry client.
//
//	go -C hack/image run . --binary "$PWD/bin/fleetlens" --platform linux/amd64 --name localhost/fleetlens:dev --output "$PWD/image.tar"
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/spf13/pflag"

	"fleetlens.io/fleetlens/hack/image/oci"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	reference, err := run(ctx, os.Args[1:])
	stop()
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	fmt.Println(reference)
}

// run returns the image's name with its digest.
func run(ctx context.Context, args []string) (string, error) {
	var contents oci.Contents
	flags := pflag.NewFlagSet("image", pflag.ContinueOnError)
	binaries := flags.StringArray("binary", nil, "a statically linked program; repeat it for each platform")
	platforms := flags.StringArray("platform", nil, "the platform of the --binary in the same position, such as linux/amd64")
	image := flags.String("name", "", "the image's name, as REGISTRY/REPOSITORY:TAG")
	output := flags.String("output", "", "write an OCI archive to this file")
	push := flags.Bool("push", false, "push to the registry of --name, with the credentials of docker login or podman login")
	flags.StringVar(&contents.Notices, "notices", "", "a file of licence notices to include")
	flags.StringVar(&contents.Version, "version", "", "the version to label the image with")
	if err := flags.Parse(args); err != nil {
		return "", err
	}
	switch {
	case flags.NArg() > 0:
		return "", fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case len(*binaries) == 0 || len(*binaries) != len(*platforms):
		return "", errors.New("give a --binary and a --platform for each platform")
	case *output == "" && !*push:
		return "", errors.New("give --output, --push or both")
	}
	// A name without a registry would mean Docker Hub, which nobody should push to by accident.
	tag, err := name.NewTag(*image, name.StrictValidation)
	if err != nil {
		return "", fmt.Errorf("--name %q is not REGISTRY/REPOSITORY:TAG: %w", *image, err)
	}
	for i, path := range *binaries {
		contents.Binaries = append(contents.Binaries, oci.Binary{Path: path, Platform: (*platforms)[i]})
	}

	index, err := oci.Build(contents)
	if err != nil {
		return "", err
	}
	if *output != "" {
		if err := oci.WriteArchive(*output, tag, index); err != nil {
			return "", err
		}
	}
	if *push {
		if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return "", fmt.Errorf("pushing %s: %w", tag, err)
		}
	}
	digest, err := index.Digest()
	return fmt.Sprintf("%s@%s", tag, digest), err
}
