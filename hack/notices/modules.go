package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-_.].*)?$`)

// source is Go itself or a module, with the folders that it contributes code from.
type source struct {
	root    string
	folders map[string]bool
}

// goNotices returns the notices of Go, and then those of each module that is linked into the program.
func goNotices(program string, platforms []string) ([]notice, error) {
	sources, err := linkedModules(program, platforms)
	if err != nil {
		return nil, err
	}
	env, err := runGo(nil, "env", "GOVERSION", "GOROOT")
	if err != nil {
		return nil, err
	}
	version, root, _ := strings.Cut(env, "\n")
	// Homebrew moves Go's licence to the folder above GOROOT.
	if _, err := os.Stat(filepath.Join(root, "LICENSE")); err != nil {
		root = filepath.Dir(root)
	}
	sources["Go "+strings.TrimPrefix(version, "go")] = source{root: root, folders: map[string]bool{root: true}}

	var all []notice
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		notices, err := sources[name].notices(name)
		if err != nil {
			return nil, err
		}
		all = append(all, notices...)
	}
	return all, nil
}

func linkedModules(program string, platforms []string) (map[string]source, error) {
	const format = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}\t{{$.Dir}}{{end}}{{end}}"
	modules := map[string]source{}
	for _, platform := range platforms {
		system, architecture, _ := strings.Cut(platform, "/")
		packages, err := runGo([]string{"GOOS=" + system, "GOARCH=" + architecture, "CGO_ENABLED=0"}, "list", "-deps", "-f", format, program)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(packages) {
			fields := strings.Split(strings.TrimSpace(line), "\t")
			name, root, folder := fields[0], fields[1], fields[2]
			if _, seen := modules[name]; !seen {
				modules[name] = source{root: root, folders: map[string]bool{}}
			}
			// Code that a module has copied from elsewhere keeps its own licence, in or above the package's folder.
			for ; strings.HasPrefix(folder, root); folder = filepath.Dir(folder) {
				modules[name].folders[folder] = true
			}
		}
	}
	return modules, nil
}

func (s source) notices(name string) ([]notice, error) {
	var notices []notice
	for _, folder := range slices.Sorted(maps.Keys(s.folders)) {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !licenceFile.MatchString(entry.Name()) || filepath.Ext(entry.Name()) == ".go" {
				continue
			}
			path := filepath.Join(folder, entry.Name())
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			notices = append(notices, notice{name + ": " + filepath.ToSlash(path[len(s.root)+1:]), string(text)})
		}
	}
	if len(notices) == 0 {
		return nil, fmt.Errorf("%s has no licence file in %s, so it cannot be distributed", name, s.root)
	}
	return notices, nil
}
