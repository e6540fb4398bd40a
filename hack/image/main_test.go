package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

const localName = "localhost/fleetlens:dev"

func TestArchiveHasAnImageForEachPlatformThatAnyUserCanRun(t *testing.T) {
	folder := t.TempDir()
	archive := filepath.Join(folder, "image.tar")
	notices := put(t, folder, "notices", []byte("the notices"))
	_, err := run(t.Context(), append(bothPlatforms(t, folder), "--name", localName, "--notices", notices, "--output", archive))
	must(t, err)

	index := openArchive(t, archive, localName)
	manifest, err := index.IndexManifest()
	must(t, err)
	var platforms []string
	for _, descriptor := range manifest.Manifests {
		platforms = append(platforms, descriptor.Platform.String())
		image, err := index.Image(descriptor.Digest)
		must(t, err)
		config, err := image.ConfigFile()
		must(t, err)
		if c := config.Config; c.User != "65532:65532" || !slices.Equal(append(c.Entrypoint, c.Cmd...), []string{"/fleetlens", "serve"}) {
			t.Errorf("the image runs %v %v as %q", c.Entrypoint, c.Cmd, c.User)
		}
		files := readTar(t, mutate.Extract(image))
		for path, mode := range map[string]int64{
			"fleetlens": 0o755, "etc": 0o755, "etc/ssl": 0o755, "etc/ssl/certs": 0o755, "etc/ssl/certs/ca-certificates.crt": 0o644,
			"licenses": 0o755, "licenses/THIRD_PARTY_NOTICES.txt": 0o644, "tmp": 0o1777,
		} {
			if files[path].mode != mode {
				t.Errorf("%s has the mode %o, want %o", path, files[path].mode, mode)
			}
		}
		want, err := os.ReadFile(filepath.Join(folder, config.Architecture))
		must(t, err)
		if !bytes.Equal(files["fleetlens"].data, want) {
			t.Errorf("%s has another platform's program", descriptor.Platform)
		}
		roots := files["etc/ssl/certs/ca-certificates.crt"].data
		if count := bytes.Count(roots, []byte("BEGIN CERTIFICATE")); count < 50 || !x509.NewCertPool().AppendCertsFromPEM(roots) {
			t.Errorf("the %d root certificates are too few, or do not parse", count)
		}
	}
	if !slices.Equal(platforms, []string{"linux/amd64", "linux/arm64"}) {
		t.Errorf("the platforms are %v", platforms)
	}
}

func TestArchiveDoesNotDependOnFoldersTimesModesOrOrder(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	ordered, reversed := bothPlatforms(t, first), bothPlatforms(t, second)
	reversed = slices.Concat(reversed[4:], reversed[:4])
	must(t, os.Chtimes(filepath.Join(second, "amd64"), time.Time{}, time.Unix(1e9, 0)))
	must(t, os.Chmod(filepath.Join(second, "amd64"), 0o777))

	var archives [][]byte
	for folder, args := range map[string][]string{first: ordered, second: reversed} {
		path := filepath.Join(folder, "image.tar")
		_, err := run(t.Context(), append(args, "--name", localName, "--output", path))
		must(t, err)
		archive, err := os.ReadFile(path)
		must(t, err)
		archives = append(archives, archive)
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Error("the two archives differ")
	}
}

func TestPushedImageHasThePrintedDigest(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/team/fleetlens:v1")
	must(t, err)
	printed, err := run(t.Context(), append(bothPlatforms(t, t.TempDir()), "--name", tag.String(), "--push"))
	must(t, err)

	index, err := remote.Index(tag, remote.WithContext(t.Context()))
	must(t, err)
	must(t, validate.Index(index))
	digest, err := index.Digest()
	must(t, err)
	if want := tag.String() + "@" + digest.String(); printed != want {
		t.Errorf("printed %s, want %s", printed, want)
	}
}

func TestBadArgumentsAreRefusedWithTheirCause(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	put(t, folder, "static", program(t, elf.EM_X86_64, elf.PT_LOAD))
	put(t, folder, "dynamic", program(t, elf.EM_X86_64, elf.PT_INTERP))
	put(t, folder, "script", []byte("#!/bin/sh\necho this is no binary\n"))
	const good = "--binary static --platform linux/amd64 "
	for args, cause := range map[string]string{
		"":                "give a --binary and a --platform",
		"--binary static": "give a --binary and a --platform",
		"--binary missing --platform linux/amd64": "missing: no such file",
		"--binary script --platform linux/amd64":  "is not a Linux program",
		"--binary dynamic --platform linux/amd64": "CGO_ENABLED=0",
		"--binary static --platform linux/arm64":  "is built for EM_X86_64",
		"--binary static --platform darwin/amd64": "neither linux/amd64 nor linux/arm64",
		good + good:                  "linux/amd64 is given twice",
		good + "--name fleetlens:v1": "is not REGISTRY/REPOSITORY:TAG",
		good + "--output=":           "give --output, --push or both",
		good + "--notices missing":   "reading the notices",
		good + "extra":               `unexpected argument "extra"`,
	} {
		_, err := run(t.Context(), append([]string{"--name", localName, "--output", "image.tar"}, strings.Fields(args)...))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", args, err, cause)
		}
	}
	if _, err := os.Stat("image.tar"); err == nil {
		t.Error("a refused run left an archive")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// program returns the headers of a Linux program with one segment, which saves the tests a cross-compilation.
func program(t *testing.T, machine elf.Machine, segment elf.ProgType) []byte {
	header := elf.Header64{Machine: uint16(machine), Version: uint32(elf.EV_CURRENT), Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
	var data bytes.Buffer
	must(t, errors.Join(binary.Write(&data, binary.LittleEndian, header), binary.Write(&data, binary.LittleEndian, elf.Prog64{Type: uint32(segment)})))
	return data.Bytes()
}

func put(t *testing.T, folder, name string, data []byte) string {
	path := filepath.Join(folder, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func bothPlatforms(t *testing.T, folder string) []string {
	return []string{
		"--platform", "linux/amd64", "--binary", put(t, folder, "amd64", program(t, elf.EM_X86_64, elf.PT_LOAD)),
		"--platform", "linux/arm64", "--binary", put(t, folder, "arm64", program(t, elf.EM_AARCH64, elf.PT_LOAD)),
	}
}

type entry struct {
	mode int64
	data []byte
}

func readTar(t *testing.T, r io.Reader) map[string]entry {
	entries := map[string]entry{}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		must(t, err)
		data, err := io.ReadAll(archive)
		must(t, err)
		entries[filepath.Clean(header.Name)] = entry{header.Mode, data}
	}
}

// openArchive returns the one index in an archive, once it has checked its name and every digest.
func openArchive(t *testing.T, path, name string) v1.ImageIndex {
	archive, err := os.ReadFile(path)
	must(t, err)
	folder := t.TempDir()
	for name, e := range readTar(t, bytes.NewReader(archive)) {
		put(t, folder, name, e.data)
	}
	outer, err := layout.ImageIndexFromPath(folder)
	must(t, err)
	manifest, err := outer.IndexManifest()
	must(t, err)
	if len(manifest.Manifests) != 1 || manifest.Manifests[0].Annotations["io.containerd.image.name"] != name {
		t.Fatalf("the archive has %+v, want only %s", manifest.Manifests, name)
	}
	index, err := outer.ImageIndex(manifest.Manifests[0].Digest)
	must(t, err)
	must(t, validate.Index(index))
	return index
}
