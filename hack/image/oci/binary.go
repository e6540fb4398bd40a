package oci

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Binary is the program for one platform.
type Binary struct {
	Path string
	// Platform is linux/amd64 or linux/arm64.
	Platform string
}

// read refuses a program that could not start in the image, for which a node would only say "exec format error" or
// "no such file or directory".
func (b Binary) read() (*v1.Platform, []byte, error) {
	machine, known := map[string]elf.Machine{"linux/amd64": elf.EM_X86_64, "linux/arm64": elf.EM_AARCH64}[b.Platform]
	if !known {
		return nil, nil, fmt.Errorf("the platform %q is neither linux/amd64 nor linux/arm64", b.Platform)
	}
	data, err := os.ReadFile(b.Path)
	if err != nil {
		return nil, nil, err
	}
	program, err := elf.NewFile(bytes.NewReader(data))
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%s is not a Linux program: %w", b.Path, err)
	case program.Machine != machine:
		return nil, nil, fmt.Errorf("%s is built for %s, not for %s", b.Path, program.Machine, b.Platform)
	case slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return nil, nil, fmt.Errorf("%s is linked dynamically, and the image has no C library: build it with CGO_ENABLED=0", b.Path)
	}
	platform, err := v1.ParsePlatform(b.Platform)
	return platform, data, err
}
