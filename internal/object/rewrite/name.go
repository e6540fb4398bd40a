// Package rewrite translates between a member's objects and the fleet's: it qualifies what is read, and undoes
// that, the cluster annotation and the fleet resourceVersion in what is written. It does no I/O.
package rewrite

import "strings"

// Members reports whether a name is that of a member of the scope.
type Members func(name string) bool

// Split parses name@cluster. The suffix counts only where it names a member, since the names of RBAC objects may
// contain "@". Otherwise cluster is "".
func (isMember Members) Split(name string) (bare, cluster string) {
	if at := strings.LastIndexByte(name, '@'); at > 0 && isMember(name[at+1:]) {
		return name[:at], name[at+1:]
	}
	return name, ""
}

// Join returns name@cluster.
func Join(name, cluster string) string { return name + "@" + cluster }

// splitEmbedded is Split for a name that a client made by appending to a qualified one, as in "web@m1-x7k2p" or
// "web@m1.17f3a". Of several members that fit, the one with the longest name counts.
func (isMember Members) splitEmbedded(name string) (bare, cluster string) {
	at := strings.LastIndexByte(name, '@')
	for end := len(name); at > 0 && end > at+1; end-- {
		if (end == len(name) || name[end] == '-' || name[end] == '.') && isMember(name[at+1:end]) {
			return name[:at] + name[end:], name[at+1 : end]
		}
	}
	return name, ""
}
