// Package kubeconfig makes a fleet of the contexts in a user's kubeconfig, which it only reads, and writes the
// kubeconfig through which they use that fleet.
package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Source reads a user's kubeconfig. It is not safe for concurrent use.
type Source struct {
	options Options
	rules   *clientcmd.ClientConfigLoadingRules
	policy  clientcmdapi.PluginPolicy
	picked  Globs
	names   *names
	claims  *claims
	// config is the latest that could be loaded, and stamps is the state of its files just before.
	config *clientcmdapi.Config
	stamps stamps
	// revealed tells of its contexts that merging would have lost, and given has the names that the settings give.
	revealed []string
	given    map[string]string
	// members has the target of each context that is a member.
	members map[string]string
}

// Options say what a Source reads.
type Options struct {
	// Path is the kubeconfig. Without it, kubectl's rules find the files.
	Path string
	// Loaded is what the files held a moment ago, if they have been read. A pipe gives that only once.
	Loaded *clientcmdapi.Config
	// Ignore is a file to leave out of those.
	Ignore string
	// Contexts picks contexts, in place of those of the Settings.
	Contexts Globs
	Settings *Settings
	// Reserved are names that no member may have.
	Reserved []string
	// Asleep leaves each member alone until a request picks it.
	Asleep bool
}

// Open reads a kubeconfig for the first time. It contacts no cluster and runs no plugin.
func Open(o Options) (*Source, *Reading, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = o.Path, nil, false
	rules.Precedence = slices.DeleteFunc(rules.Precedence, func(path string) bool { return sameFile(path, o.Ignore) })
	if len(rules.Precedence) == 0 && o.Path == "" {
		return nil, nil, fmt.Errorf("KUBECONFIG names only %s, which is the fleet's own: unset it, or pass --kubeconfig", o.Ignore)
	}
	o.Settings = cmp.Or(o.Settings, &Settings{})
	policy, err := pluginPolicy()
	if err != nil {
		return nil, nil, err
	}
	s := &Source{options: o, rules: rules, policy: policy, picked: o.Contexts, names: newNames(o.Reserved), claims: newClaims()}
	if len(o.Contexts) == 0 {
		s.picked = o.Settings.Contexts
	}
	if err := s.load(); err != nil {
		return nil, nil, err
	}
	if err := s.checkPicks(); err != nil {
		return nil, nil, errors.New(strings.Join(append([]string{err.Error()}, s.nearMisses()...), "\n"))
	}
	reading := s.read()
	if len(s.members) == 0 {
		causes := []error{errors.New("no context can be used:")} //nolint:staticcheck // a list follows
		for _, c := range reading.Contexts {
			causes = append(causes, fmt.Errorf("  %q: %s", c.Name, c.Skipped))
		}
		return nil, nil, errors.Join(causes...)
	}
	return s, reading, nil
}

// checkPicks lets a glob of the settings match nothing, since one file serves all of a user's kubeconfigs.
func (s *Source) checkPicks() error {
	all := slices.Sorted(maps.Keys(s.config.Contexts))
	if len(all) == 0 {
		return fmt.Errorf("there is no context in %s: set KUBECONFIG, or pass --kubeconfig", strings.Join(s.rules.GetLoadingPrecedence(), ", "))
	}
	for _, glob := range s.options.Contexts {
		if !slices.ContainsFunc(all, Globs{glob}.Match) {
			return fmt.Errorf("--contexts %q matches none of the contexts: %q", glob, all)
		}
	}
	if !slices.ContainsFunc(all, s.isPicked) {
		return fmt.Errorf("%s: %q match none of the contexts: %q", s.options.Settings.Path, s.picked, all)
	}
	return nil
}

func (s *Source) load() error {
	paths := s.rules.GetLoadingPrecedence()
	s.stamps = s.stamps.renewed()
	s.stamps.add(paths...)
	config, err := s.rules.Load()
	if err != nil {
		return err
	}
	if s.options.Loaded != nil && slices.ContainsFunc(paths, s.stamps.isPipe) {
		config = s.options.Loaded.DeepCopy()
	}
	var revealed []string
	if len(paths) > 1 {
		revealed, err = revealHidden(config, slices.DeleteFunc(slices.Clone(paths[1:]), s.stamps.isPipe))
		if err != nil {
			return err
		}
	}
	given, err := s.options.Settings.namesOf(slices.Sorted(maps.Keys(config.Contexts)))
	if err != nil {
		return err
	}
	for context, name := range given {
		if slices.Contains(s.options.Reserved, name) {
			return fmt.Errorf("%s: context %q cannot be called %q, which is a scope's name", s.options.Settings.Path, context, name)
		} else if name != context && config.Contexts[name] != nil && given[name] == "" {
			return fmt.Errorf("%s: context %q cannot be called %q, which is another context's name", s.options.Settings.Path, context, name)
		}
	}
	for _, path := range clientcmd.GetConfigFileReferences(config) {
		s.stamps.add(*path)
	}
	s.config, s.revealed, s.given = config, revealed, given
	return nil
}
