package kubeconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const maxSettingsBytes = 1 << 20

// Settings are the user's configuration file.
type Settings struct {
	// Path is where they were read from.
	Path string `yaml:"-"`
	// Contexts picks contexts. Without any, all are picked.
	Contexts Globs `yaml:"contexts"`
	// Members name and label the members. Of two labels with one key, the later counts.
	Members []MemberSettings `yaml:"members"`
	// Scopes has, by name, the globs of each scope's members.
	Scopes map[string]Globs `yaml:"scopes"`
}

// MemberSettings are for each member whose context's name, or own name, matches.
type MemberSettings struct {
	Match  Globs             `yaml:"match"`
	Name   string            `yaml:"name"`
	Labels map[string]string `yaml:"labels"`
}

// UnmarshalYAML takes one glob for a list of one.
func (g *Globs) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*g = Globs{node.Value}
		return nil
	}
	return node.Decode((*[]string)(g))
}

// BuiltInNames returns the names that neither a member nor a scope may have.
func BuiltInNames() []string {
	return []string{fleetv1alpha1.ScopeAll, fleetv1alpha1.ScopeQualified, fleetv1alpha1.ScopeView, RootContext}
}

// CheckName returns an error unless a member or a scope may have a name.
func CheckName(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return errors.New("the name must be at most 63 lower-case letters, digits and hyphens")
	} else if slices.Contains(BuiltInNames(), name) {
		return fmt.Errorf("%s is a built-in name", name)
	}
	return nil
}

// SettingsPath returns where the configuration file is looked for, or "" for a user without a home.
func SettingsPath() string {
	folder, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(folder, "fleetlens", "config.yaml")
}

// LoadSettings reads a file or, for "", the one in the user's configuration folder if it is there.
func LoadSettings(path string) (*Settings, error) {
	optional := path == ""
	if optional {
		path = SettingsPath()
	}
	file, err := os.Open(path)
	if optional && errors.Is(err, fs.ErrNotExist) {
		if misnamed := strings.TrimSuffix(path, ".yaml") + ".yml"; path != "" && exists(misnamed) {
			return nil, fmt.Errorf("%s is not read: rename it to config.yaml", misnamed)
		}
		return &Settings{}, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSettingsBytes+1))
	if err != nil {
		return nil, err
	}
	s := &Settings{Path: path}
	if err := s.parse(content); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// plainWords puts the parser's messages in the file's terms, and not Go's.
var plainWords = []struct {
	pattern *regexp.Regexp
	words   string
}{
	{regexp.MustCompile(`^yaml: (unmarshal errors:\n  )?`), ""},
	{regexp.MustCompile(`field (.*) not found in type kubeconfig\.Settings`), `unknown key "$1": the keys are contexts, members and scopes`},
	{regexp.MustCompile(`field (.*) not found in type kubeconfig\.MemberSettings`), `unknown key "$1": a member's keys are match, name and labels`},
	{regexp.MustCompile(`cannot unmarshal .* into \[\].*`), "a list belongs here"},
	{regexp.MustCompile(`cannot unmarshal .* into string`), "a single value belongs here"},
	{regexp.MustCompile(`cannot unmarshal .*`), "keys with values belong here"},
	{regexp.MustCompile(`did not find expected alphabetic or numeric character|unknown anchor .*`), "$0: put quotes around a glob that starts with *"},
	{regexp.MustCompile(`found (a tab character|character that cannot start any token).*`), "$0: indent with spaces, and put quotes around odd names"},
}

func (s *Settings) parse(content []byte) error {
	if len(content) > maxSettingsBytes {
		return errors.New("it is larger than 1 MiB")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	decoder.KnownFields(true)
	err := decoder.Decode(s)
	for err == nil {
		var more yaml.Node
		if err = decoder.Decode(&more); err == nil && more.Content[0].Tag != "!!null" {
			return fmt.Errorf("line %d: a second document starts here: put everything in one", more.Line)
		}
	}
	if !errors.Is(err, io.EOF) {
		message := err.Error()
		for _, p := range plainWords {
			message = p.pattern.ReplaceAllString(message, p.words)
		}
		return errors.New(message)
	}
	return s.check()
}

func (s *Settings) check() error {
	for _, name := range slices.Sorted(maps.Keys(s.Scopes)) {
		if err := CheckName(name); err != nil {
			return fmt.Errorf("scope %q: %w", name, err)
		} else if len(s.Scopes[name]) == 0 {
			return fmt.Errorf("scope %q has no globs", name)
		}
	}
	for i, m := range s.Members {
		if err := m.check(); err != nil {
			return fmt.Errorf("entry %d of members: %w", i+1, err)
		}
	}
	return nil
}

func (m MemberSettings) check() error {
	if len(m.Match) == 0 {
		return errors.New("it has no match")
	}
	if err := CheckName(m.Name); m.Name != "" && err != nil {
		return fmt.Errorf("%q: %w", m.Name, err)
	}
	for key, value := range m.Labels {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
			return fmt.Errorf("the label %q: %s", key+"="+value, strings.Join(problems, "; "))
		}
	}
	return nil
}

func (s *Settings) addLabels(labels map[string]string, context, member string) map[string]string {
	for _, m := range s.Members {
		if len(m.Labels) > 0 && (m.Match.Match(context) || m.Match.Match(member)) {
			if labels == nil {
				labels = map[string]string{}
			}
			maps.Copy(labels, m.Labels)
		}
	}
	return labels
}

// namesOf returns the name that the file gives each of some contexts. A name that could mean two is an error.
func (s *Settings) namesOf(contexts []string) (map[string]string, error) {
	names := map[string]string{}
	for _, m := range s.Members {
		matching := slices.DeleteFunc(slices.Clone(contexts), func(context string) bool {
			return m.Name == "" || !m.Match.Match(context) && !m.Match.Match(shortName(context))
		})
		switch {
		case len(matching) == 0:
		case len(matching) > 1:
			return nil, fmt.Errorf("%s: the name %q is for one context, but %q matches %q", s.Path, m.Name, m.Match, matching)
		case names[matching[0]] != "":
			return nil, fmt.Errorf("%s: context %q is named both %q and %q", s.Path, matching[0], names[matching[0]], m.Name)
		case slices.Contains(slices.Collect(maps.Values(names)), m.Name):
			return nil, fmt.Errorf("%s: the name %q is given twice", s.Path, m.Name)
		default:
			names[matching[0]] = m.Name
		}
	}
	return names, nil
}
