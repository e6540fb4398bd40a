// Package impersonation lets a client, such as a team's dashboard, use the fleet as people whose names have a prefix.
//
// The host's own impersonation cannot do that safely. RBAC cannot match a prefix, so an account that may impersonate
// any person may also become one of the host's controllers, and read the members' Secrets. Here the server takes on
// the person's name instead, and so the name is good for nothing but the fleet's API.
package impersonation

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	groupPath = "/apis/" + searchv1alpha1.GroupName + "/v1alpha1"
	routePath = groupPath + "/impersonating/"

	userHeader  = "X-Fleetlens-User"
	groupHeader = "X-Fleetlens-Group"

	maxGroups        = 1000
	maxNameBytes     = 512
	maxGroupPrefixes = 4 // each is a question to the host
)

var (
	prefixPattern    = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9._]{0,61}:$`)
	reservedPrefixes = []string{"system:", "kubeadm:", fleetv1alpha1.IdentityPrefix}
)

// Person is whom a request is made as. Every name has a prefix.
type Person struct {
	User   string
	Groups []string
}

// CheckPrefix refuses a prefix that could add up to one of the host's own names. Its only colon is at its end, so
// whatever follows cannot complete another prefix.
func CheckPrefix(prefix string) error {
	if !prefixPattern.MatchString(prefix) {
		return fmt.Errorf(`a prefix is up to 62 letters, digits, "-", "." and "_", and then a colon, as in "oidc:"; %.70q is not`, prefix)
	}
	if slices.Contains(reservedPrefixes, strings.ToLower(prefix)) {
		return fmt.Errorf("nobody can be impersonated under the prefix %q", prefix)
	}
	return nil
}

// Check refuses a person whom the server would not act as.
func (p Person) Check() error {
	if len(p.Groups) > maxGroups {
		return fmt.Errorf("a person can have %d groups, and this one has %d", maxGroups, len(p.Groups))
	}
	for _, name := range append([]string{p.User}, p.Groups...) {
		// HTTP trims a header's value, which could make one person's name another's.
		if len(name) > maxNameBytes || !utf8.ValidString(name) || strings.TrimSpace(name) != name || strings.ContainsFunc(name, unicode.IsControl) {
			return fmt.Errorf("the name %.70q is longer than %d bytes, or has a control character or white space at one end", name, maxNameBytes)
		}
		if err := CheckPrefix(prefixOf(name)); err != nil {
			return err
		}
	}
	if len(p.groupPrefixes()) > maxGroupPrefixes {
		return fmt.Errorf("a person's groups can have %d different prefixes", maxGroupPrefixes)
	}
	return nil
}

// prefixOf returns a name up to its first colon, or all of one that has none.
func prefixOf(name string) string {
	return strings.SplitAfterN(name, ":", 2)[0]
}

func (p Person) groupPrefixes() []string {
	var prefixes []string
	for _, group := range p.Groups {
		prefixes = append(prefixes, prefixOf(group))
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}

// route is the path below which the fleet's API answers as people of this one's prefix.
func (p Person) route() string {
	return routePath + prefixOf(p.User) + "/proxy"
}

// Apply turns a request for a path of the fleet's API into the same request by the person. The person is named by a
// route, and not by headers alone, so that a server which is too old answers 404 and does not act as the sender.
func (p Person) Apply(req *http.Request) error {
	root, inner, found := strings.Cut(req.URL.Path, groupPath+"/")
	if !found {
		return fmt.Errorf("%s is outside the fleet's API, where nobody can be impersonated", req.URL.Path)
	}
	req.URL.Path, req.URL.RawPath = root+p.route()+"/"+inner, ""
	req.Header.Set(userHeader, p.User)
	req.Header[groupHeader] = p.Groups
	return nil
}
