package kubeconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	// Broken is set if it is skipped although it may be a cluster of its own, which answers then lack.
	Broken bool
	// SameAs is the member whose cluster it reaches too, and Alias is the name that it had until that was known.
	SameAs, Alias string
}

// Reading is a kubeconfig at one time.
type Reading struct {
	// Contexts are those that were picked, by name.
	Contexts []Context
	// Namespace is the current context's.
	Namespace string
	// Notes are what else its user should know of it.
	Notes []string
}

// reader turns the loaded kubeconfig into members, one context at a time, the preferred ones first.
type reader struct {
	*Source
	contexts map[string]*Context
	// members has the target of each context that is a member, and holders the member's context of each that is not.
	members, holders map[string]string
	// byLogin has the member's context of each login so far, and byAddress those of each address.
	byLogin   map[string]string
	byAddress map[string][]string
}

func (s *Source) read() *Reading {
	r := &reader{
		Source: s, contexts: map[string]*Context{}, members: map[string]string{}, holders: map[string]string{},
		byLogin: map[string]string{}, byAddress: map[string][]string{},
	}
	order := s.byPreference()
	for _, name := range order {
		r.add(name)
	}
	s.members = r.members
	s.claims.keep(r.members)
	r.nameMembers(order)

	reading := &Reading{Notes: slices.Concat(s.revealed, s.nearMisses(), s.unknownPicks())}
	if current := s.config.Contexts[s.config.CurrentContext]; current != nil {
		reading.Namespace = current.Namespace
	}
	for _, name := range slices.Sorted(maps.Keys(r.contexts)) {
		c := r.contexts[name]
		if c.Skipped == "" {
			c.Member.Name = s.names.of[name]
			c.Member.Labels = r.labelsOf(name)
		} else if holder := r.holders[name]; holder != "" {
			c.SameAs, c.Alias = s.names.of[holder], s.names.of[name]
		}
		reading.Contexts = append(reading.Contexts, *c)
	}
	return reading
}

func (r *reader) add(name string) {
	c := &Context{Name: name, Namespace: r.config.Contexts[name].Namespace}
	r.contexts[name] = c
	conn, err := connect(r.config, name, r.policy)
	switch target, wasMember := r.Source.members[name]; {
	case r.isFleet(name):
		c.Skipped = "it is a view of a fleet, not a cluster"
	case err != nil && wasMember: // its objects stay, and are said to be stale
		c.Member = member.Spec{Target: target, Problem: member.Problemf("InvalidContext", "its context is broken: %v", err)}
		r.members[name] = target
	case err != nil:
		c.Skipped, c.Broken = err.Error(), true
	default:
		holder := cmp.Or(r.byLogin[conn.login], r.claims.lostTo(name, conn.digest, r.members))
		if holder != "" {
			r.merge(c, conn, holder)
		} else {
			c.Member, holder = conn.spec(r.claims.check(name, conn, r.byAddress[conn.address])), name
			c.Member.Asleep = r.options.Asleep
			r.members[name], r.byAddress[conn.address] = c.Member.Target, append(r.byAddress[conn.address], name)
		}
		r.byLogin[conn.login] = holder
		spec := &r.contexts[holder].Member
		spec.Namespaces = slices.Compact(slices.Sorted(slices.Values(append(spec.Namespaces, cmp.Or(c.Namespace, metav1.NamespaceDefault)))))
	}
}

// labelsOf returns the labels of a member's context, and below them those of the contexts that it has merged.
func (r *reader) labelsOf(holder string) (labels map[string]string) {
	merged := slices.DeleteFunc(slices.Sorted(maps.Keys(r.holders)), func(name string) bool { return r.holders[name] != holder })
	for _, name := range append(merged, holder) {
		labels = r.options.Settings.addLabels(labels, name, cmp.Or(r.names.of[name], shortName(name)))
	}
	return labels
}

// merge gives a context's rights to the member that has its cluster.
func (r *reader) merge(c *Context, conn *connection, holder string) {
	c.Skipped, r.holders[c.Name] = fmt.Sprintf("it is the same cluster as context %q", holder), holder
	if r.byLogin[conn.login] == "" {
		spec := &r.contexts[holder].Member
		c.Skipped += ", which gets its rights too"
		spec.Alternates, spec.Credentials = append(spec.Alternates, conn.config), spec.Credentials+conn.digest
	}
}

// nameMembers names the preferred context of each route first. The others are most likely the same cluster, and must
// not cost it its short name.
func (r *reader) nameMembers(order []string) {
	for context, name := range r.given {
		r.names.give(context, name)
	}
	var first, routes []string
	for _, name := range order {
		if route, isMember := r.members[name]; isMember && !slices.Contains(routes, route) {
			first, routes = append(first, name), append(routes, route)
		}
	}
	r.names.assign(first)
	r.names.assign(slices.Sorted(maps.Keys(r.members)))
}

// byPreference returns the picked contexts. Of two for one cluster, the earlier is the member. Members come first, so
// that kubectl config use-context does not change who the user is in a running fleet.
func (s *Source) byPreference() []string {
	rank := func(name string) int {
		_, isMember := s.members[name]
		return slices.Index([]bool{s.claims.heldBy(name).route != "", isMember, s.given[name] != "", name == s.config.CurrentContext, true}, true)
	}
	ranks := map[string]int{}
	for name := range s.config.Contexts {
		if s.isPicked(name) {
			ranks[name] = rank(name)
		}
	}
	return slices.SortedFunc(maps.Keys(ranks), func(a, b string) int { return cmp.Or(ranks[a]-ranks[b], strings.Compare(a, b)) })
}

func (s *Source) isPicked(name string) bool { return len(s.picked) == 0 || s.picked.Match(name) }

// nearMisses tells of the contexts that are not picked, although the name that they would have as members is.
func (s *Source) nearMisses() (notes []string) {
	for _, name := range slices.Sorted(maps.Keys(s.config.Contexts)) {
		if short := cmp.Or(s.given[name], shortName(name)); !s.isPicked(name) && s.picked.Match(short) {
			notes = append(notes, fmt.Sprintf("context %q is not used, although its member's name, %s, matches: contexts are picked by their own names", name, short))
		}
	}
	return notes
}

// unknownPicks tells of the plain names in the settings that no context has. They may be mistyped.
func (s *Source) unknownPicks() (notes []string) {
	for _, name := range s.picked {
		if len(s.options.Contexts) == 0 && !strings.ContainsAny(name, "*?") && s.config.Contexts[name] == nil {
			notes = append(notes, fmt.Sprintf("%s picks context %q, which is not in the kubeconfig", s.options.Settings.Path, name))
		}
	}
	return notes
}

// isFleet reports whether a context leads to a Fleetlens, whose objects are other contexts' too. One that is
// picked by its exact name may be a member's own scope, and is taken at the user's word.
func (s *Source) isFleet(name string) bool {
	context := s.config.Contexts[name]
	cluster := s.config.Clusters[context.Cluster]
	return !slices.Contains(s.picked, name) && (context.AuthInfo == userName ||
		cluster != nil && strings.Contains(cluster.Server, "/apis/"+searchv1alpha1.GroupName+"/"))
}
