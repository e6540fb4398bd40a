package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// runMake builds a stand-in for this machine's processor, and pushes nothing whatever the environment says.
func runMake(t *testing.T, dist string, args ...string) (string, error) {
	platform := "linux/" + runtime.GOARCH
	cmd := exec.CommandContext(t.Context(), "make", append([]string{
		"-C", "../..", "DIST=" + dist, "DIST_PROGRAM=./hack/testdata/standin", "PLATFORMS=" + platform, "IMAGE_PLATFORMS=" + platform,
		"VERSION=v1.2.3", "IMAGE=" + localName, "PUSH=0",
	}, args...)...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// withoutDarwinCompiler has a build for macOS give an empty file, which saves compiling its standard library.
func withoutDarwinCompiler(t *testing.T) {
	goTool, err := exec.LookPath("go")
	must(t, err)
	folder := t.TempDir()
	must(t, os.WriteFile(filepath.Join(folder, "go"), fmt.Appendf(nil, `#!/bin/sh
[ "$1 $GOOS" = "build darwin" ] || exec %q "$@"
while [ "$1" != -o ]; do shift; done
: >"$2"
`, goTool), 0o700))
	t.Setenv("PATH", folder+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func TestDistGivesTheArchiveTheImageAndTheChart(t *testing.T) {
	const image = "localhost/team/fleetlens:v1.2.3"
	dist, alone := t.TempDir(), t.TempDir()
	withoutDarwinCompiler(t)
	for target, folder := range map[string]string{"dist": dist, "image": alone} {
		if out, err := runMake(t, folder, target, "IMAGE="+image, "PLATFORMS=darwin/arm64 linux/"+runtime.GOARCH); err != nil {
			t.Fatalf("make %s: %v\n%s", target, err, out)
		}
	}
	read := func(folder, name string) []byte {
		data, err := os.ReadFile(filepath.Join(folder, name))
		must(t, err)
		return data
	}
	unpack := func(name string) map[string]entry {
		archive, err := gzip.NewReader(bytes.NewReader(read(dist, name)))
		must(t, err)
		return readTar(t, archive)
	}
	wantIn := func(data []byte, text string) {
		t.Helper()
		if !bytes.Contains(data, []byte(text)) {
			t.Errorf("%q is missing from:\n%.500s", text, data)
		}
	}

	archiveName, imageName, chartName := "fleetlens_1.2.3_linux_"+runtime.GOARCH+".tar.gz", "fleetlens_1.2.3_image.tar", "fleetlens-1.2.3.tgz"
	for _, name := range []string{archiveName, imageName, chartName} {
		wantIn(read(dist, "checksums.txt"), fmt.Sprintf("%x  %s\n", sha256.Sum256(read(dist, name)), name))
	}
	wantIn(unpack(chartName)["fleetlens/values.yaml"].data, "\nimage: "+image+"\n")
	if !bytes.Equal(read(dist, imageName), read(alone, imageName)) {
		t.Error("make dist and make image give different images")
	}

	index := openArchive(t, filepath.Join(dist, imageName), image)
	manifest, err := index.IndexManifest()
	must(t, err)
	only, err := index.Image(manifest.Manifests[0].Digest)
	must(t, err)
	archived, imaged := unpack(archiveName), readTar(t, mutate.Extract(only))
	wantIn(archived["THIRD_PARTY_NOTICES.txt"].data, "The Go Authors")
	wantIn(archived["THIRD_PARTY_NOTICES.txt"].data, "github.com/spf13/pflag")
	wantIn(imaged["licenses/THIRD_PARTY_NOTICES.txt"].data, "The Go Authors")
	if !bytes.Equal(archived["fleetlens"].data, imaged["fleetlens"].data) {
		t.Error("the archive and the image have different programs")
	}
}

func TestDistRefusesBadSettingsBeforeItBuilds(t *testing.T) {
	for args, cause := range map[string]string{
		"dist PLATFORMS=linux/z80":           "is not in 'go tool dist list'",
		"dist VERSION=a/b":                   "cannot be part of a file's name",
		"image IMAGE_PLATFORMS=darwin/arm64": "not darwin/arm64",
		"image IMAGE=team/fleetlens:v1":      "is not REGISTRY/REPOSITORY:TAG",
		"image IMAGE=":                       "IMAGE is empty",
		"image IMAGE= PUSH=1":                "PUSH=1 needs IMAGE",
		"image PUSH=maybe":                   "PUSH is 0 or 1",
	} {
		if out, err := runMake(t, t.TempDir(), strings.Fields(args)...); err == nil || !strings.Contains(out, cause) {
			t.Errorf("make %s: got %v, want %q:\n%s", args, err, cause, out)
		}
	}
}
