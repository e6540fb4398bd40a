package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const (
	// A private address, so that pushing to it needs no TLS.
	registryAddress = "10.10.0.1"
	registry        = registryAddress + ":5000"

	// Image is Fleetlens's image, and the shell's $IMAGE. The host pulls it, and the member is loaded with its archive.
	Image = registry + "/fleetlens:test"
	// DefaultImage is the chart's default, which a node has only after LoadImage.
	DefaultImage = "localhost/fleetlens:dev"
	// Busybox is on both nodes. It is the machine's busybox, under the name that the manual's examples use.
	Busybox = "docker.io/library/busybox:1.37"
)

func (l *Lab) startRegistry(ctx context.Context) error {
	return l.daemon(ctx, "registry", "registry "+registry, func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", registry)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

// MakeImage runs a command that builds $IMAGE and pushes it, for this machine's processor alone. It then loads the
// member with the archive, and makes the image's program the shell's fleetlens.
func (l *Lab) MakeImage(ctx context.Context, command string) error {
	dist := filepath.Join(l.Dir, "dist")
	build := exec.CommandContext(ctx, "bash", "-ec", command)
	build.Dir = l.Repository
	build.Env = append(os.Environ(), "IMAGE="+Image, "IMAGE_PLATFORMS=linux/"+runtime.GOARCH, "DIST="+dist, "MAKEFLAGS=", "NO_PROXY=*")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	_, err := l.Run(ctx, `cd %s
		%s images import fleetlens_*_image.tar
		tar -xf fleetlens_*_image.tar
		tar -C ../bin -xzf "blobs/sha256/$(ls -S blobs/sha256 | sed -n 1p)" fleetlens # the largest blob is the program's layer`,
		dist, l.Member.ctr())
	return err
}

// Archive returns the path of the archive that MakeImage has written.
func (l *Lab) Archive(t testing.TB) string {
	t.Helper()
	return strings.TrimSpace(l.Must(t, "ls %s/dist/fleetlens_*_image.tar", l.Dir))
}

// LoadImage puts the image of an archive from make image on the node, under a further name.
func (c *Cluster) LoadImage(t testing.TB, archive, name string) {
	t.Helper()
	c.lab.Must(t, `loaded=$(tar -xOf %[2]q index.json | sed -En 's/.*"io.containerd.image.name": *"([^"]+)".*/\1/p')
		%[1]s images import %[2]q
		[[ $loaded == %[3]s ]] || %[1]s images tag --force "$loaded" %[3]s`, c.ctr(), archive, name)
}
