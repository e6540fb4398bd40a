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

	"fleetlens.io/fleetlens/internal/member"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Context is what became of one context.
type Context struct {
	Name      string
	Namespace string
	// Skipped says why the context is no member. If it is empty, Member is set.
	Skipped string
	Member  member.Spec
}

// Reading is a kubeconfig at one time.
type Reading struct {
	// Contexts are those that were picked, by name.
	Contexts []Context
	// Namespace is the current context's.
	Namespace string
}

// Source reads a user's kubeconfig. It is not safe for concurrent use.
type Source struct {
	rules  *clientcmd.ClientConfigLoadingRules
	picked Globs
	names  *names
	claims *claims
	// config is the latest that could be loaded, and stamps is the state of its files just before.
	config *clientcmdapi.Config
	stamps stamps
	// members has the target of each context that is a member.
	members map[string]string
}

// Options say what a Source reads.
type Options struct {
	// Path is the kubeconfig. Without it, kubectl's rules find the files.
	Path string
	// Ignore is a file to leave out of those.
	Ignore string
	// Contexts picks contexts. Without any, all are picked.
	Contexts Globs
	// Reserved are names that no member may have.
	Reserved []string
}

// Open reads a kubeconfig for the first time. It contacts no cluster and runs no plugin.
func Open(o Options) (*Source, *Reading, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = o.Path, nil, false
	rules.Precedence = slices.DeleteFunc(rules.Precedence, func(path string) bool { return sameFile(path, o.Ignore) })
	if len(rules.Precedence) == 0 && o.Path == "" {
		return nil, nil, fmt.Errorf("KUBECONFIG names only %s, which is the fleet's own: unset it, or pass --kubeconfig", o.Ignore)
	}
	s := &Source{rules: rules, picked: o.Contexts, names: newNames(o.Reserved), claims: newClaims()}
	if err := s.load(); err != nil {
		return nil, nil, err
	}
	all := slices.Sorted(maps.Keys(s.config.Contexts))
	if len(all) == 0 {
		return nil, nil, fmt.Errorf("there is no context in %s: set KUBECONFIG, or pass --kubeconfig", strings.Join(rules.GetLoadingPrecedence(), ", "))
	}
	for _, glob := range o.Contexts {
		if !slices.ContainsFunc(all, func(name string) bool { return Globs{glob}.Match(name) }) {
			return nil, nil, fmt.Errorf("--contexts %q matches none of the contexts: %q", glob, all)
		}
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

func (s *Source) load() error {
	s.stamps = s.stamps.renewed()
	s.stamps.add(s.rules.GetLoadingPrecedence()...)
	config, err := s.rules.Load()
	if err != nil {
		return err
	}
	for _, path := range clientcmd.GetConfigFileReferences(config) {
		s.stamps.add(*path)
	}
	s.config = config
	return nil
}

// read turns the loaded kubeconfig into members.
func (s *Source) read() *Reading {
	reading := &Reading{}
	if current := s.config.Contexts[s.config.CurrentContext]; current != nil {
		reading.Namespace = current.Namespace
	}
	members, routes := map[string]string{}, map[string]string{}
	for _, name := range s.byPreference() {
		c := Context{Name: name, Namespace: s.config.Contexts[name].Namespace}
		conn, err := connect(s.config, name)
		switch target, wasMember := s.members[name]; {
		case s.isFleet(name):
			c.Skipped = "it is a view of a fleet, not a cluster"
		case err != nil && wasMember: // its objects stay, and are said to be stale
			c.Member = member.Spec{Target: target, Problem: member.Problemf("InvalidContext", "its context is broken: %v", err)}
			routes[target] = name
		case err != nil:
			c.Skipped = err.Error()
		default:
			if first := cmp.Or(routes[conn.route], s.claims.lostTo(name, conn.route, members)); first != "" {
				c.Skipped = fmt.Sprintf("it is the same cluster as context %q", first)
			} else {
				routes[conn.route] = name
				c.Member = conn.spec(s.claims.check(name, conn))
			}
		}
		if c.Skipped == "" {
			members[name] = c.Member.Target
		}
		reading.Contexts = append(reading.Contexts, c)
	}
	s.members = members
	s.claims.keep(members)
	s.names.assign(slices.Sorted(maps.Keys(members)))
	slices.SortFunc(reading.Contexts, func(a, b Context) int { return strings.Compare(a.Name, b.Name) })
	for i := range reading.Contexts {
		if c := &reading.Contexts[i]; c.Skipped == "" {
			c.Member.Name = s.names.of[c.Name]
		}
	}
	return reading
}

// byPreference returns the picked contexts. Of two for one cluster, the earlier is used. Members come first, so
// that kubectl config use-context does not change who the user is in a running fleet.
func (s *Source) byPreference() []string {
	rank := func(name string) int {
		switch _, isMember := s.members[name]; {
		case s.claims.route(name) != "":
			return 0
		case isMember:
			return 1
		case name == s.config.CurrentContext:
			return 2
		}
		return 3
	}
	ranks := map[string]int{}
	for name := range s.config.Contexts {
		if len(s.picked) == 0 || s.picked.Match(name) {
			ranks[name] = rank(name)
		}
	}
	return slices.SortedFunc(maps.Keys(ranks), func(a, b string) int { return cmp.Or(ranks[a]-ranks[b], strings.Compare(a, b)) })
}

// isFleet reports whether a context leads to a Fleetlens, whose objects are other contexts' too. One that is
// picked by its exact name may be a member's own scope, and is taken at the user's word.
func (s *Source) isFleet(name string) bool {
	context := s.config.Contexts[name]
	cluster := s.config.Clusters[context.Cluster]
	return !slices.Contains(s.picked, name) && (context.AuthInfo == userName ||
		cluster != nil && strings.Contains(cluster.Server, "/apis/"+searchv1alpha1.GroupName+"/"))
}
