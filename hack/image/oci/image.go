// Package oci makes Fleetlens's container image from binaries that are already built. It needs no daemon and no base
// image. It records no time, owner or path of the machine, so the same inputs and Go release give the same digest.
package oci

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Contents is what an image is made from.
type Contents struct {
	Binaries []Binary
	// Notices is the path of the third parties' licence notices. It is optional, as is Version.
	Notices string
	Version string
}

// Build returns an index with an image for each binary.
func Build(contents Contents) (v1.ImageIndex, error) {
	shared, err := sharedLayer(contents.Notices)
	if err != nil {
		return nil, err
	}
	binaries := slices.SortedFunc(slices.Values(contents.Binaries), func(a, b Binary) int { return strings.Compare(a.Platform, b.Platform) })
	var images []mutate.IndexAddendum
	for i, binary := range binaries {
		if i > 0 && binaries[i-1].Platform == binary.Platform {
			return nil, fmt.Errorf("%s is given twice", binary.Platform)
		}
		platform, program, err := binary.read()
		if err != nil {
			return nil, err
		}
		image, err := newImage(platform, contents.Version, shared, program)
		if err != nil {
			return nil, err
		}
		images = append(images, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return mutate.AppendManifests(empty.Index, images...), nil
}

func newImage(platform *v1.Platform, version string, shared v1.Layer, program []byte) (v1.Image, error) {
	config := v1.Config{
		Entrypoint: []string{"/fleetlens"},
		Cmd:        []string{"serve"},
		// The user is a number, since a kubelet cannot check runAsNonRoot against a name.
		User:   "65532:65532",
		Labels: map[string]string{"org.opencontainers.image.title": "fleetlens"},
	}
	if version != "" {
		config.Labels["org.opencontainers.image.version"] = version
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	own, err := newLayer([]file{{name: "fleetlens", mode: 0o755, data: program}})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, shared, own)
}

// sharedLayer has the files that are the same on every platform. Root owns them and everyone may read them, since
// OpenShift runs a container as a user of its own choosing.
func sharedLayer(notices string) (v1.Layer, error) {
	files := []file{
		{name: "etc/", mode: 0o755},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/certs/", mode: 0o755},
		{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, data: certificates()},
		{name: "tmp/", mode: 0o1777},
	}
	if notices != "" {
		text, err := os.ReadFile(notices)
		if err != nil {
			return nil, fmt.Errorf("reading the notices: %w", err)
		}
		files = append(files, file{name: "licenses/", mode: 0o755}, file{name: "licenses/THIRD_PARTY_NOTICES.txt", mode: 0o644, data: text})
	}
	return newLayer(files)
}

func newLayer(files []file) (v1.Layer, error) {
	var archive bytes.Buffer
	if err := writeTar(&archive, files); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
