package signin

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/server/impersonation"
)

// claims are those of an ID token that has been verified. They are read by kube-apiserver's rules, so that a person has
// the same name and groups whether the host or the dashboard reads them.
type claims map[string]json.RawMessage

// text returns a claim if it is a string, and otherwise "".
func (c claims) text(name string) (value string) {
	_ = json.Unmarshal(c[name], &value)
	return value
}

// identify works out who a token's claims say that its holder is.
func (o Options) identify(c claims, token string) (Identity, error) {
	if c.text("sub") == "" {
		return Identity{}, refused("the provider's ID token has no subject")
	}
	for _, name := range slices.Sorted(maps.Keys(o.RequiredClaims)) {
		if want := o.RequiredClaims[name]; c.text(name) != want {
			return Identity{}, refused("this dashboard is for people whose claim %q is %q", name, want)
		}
	}
	id := Identity{ID: digest(o.IssuerURL + " " + c.text("sub"))}
	if !o.Impersonate { // the host decides who they are
		id.Name, id.IDToken = cmp.Or(c.text(o.UsernameClaim), c.text("preferred_username"), c.text("sub")), token
		return id, nil
	}

	if id.Name = c.text(o.UsernameClaim); id.Name == "" {
		return Identity{}, refused("the provider's ID token has no text in the claim %q: have the provider add it, or set --oidc-username-claim to one of %s",
			o.UsernameClaim, strings.Join(slices.Sorted(maps.Keys(c)), ", "))
	}
	if verified, says := c["email_verified"]; o.UsernameClaim == "email" && says && string(verified) != "true" {
		return Identity{}, refused("the provider has not verified the address %.100q", id.Name)
	}
	groups, err := c.groups(o.GroupsClaim)
	if err != nil {
		return Identity{}, err
	}
	id.Person = &impersonation.Person{User: o.UsernamePrefix + id.Name}
	for _, group := range groups {
		id.Person.Groups = append(id.Person.Groups, o.GroupsPrefix+group)
	}
	if err := id.Person.Check(); err != nil {
		return Identity{}, RefusedError{err}
	}
	return id, nil
}

// groups reads a claim that is one string or a list of them.
func (c claims) groups(name string) ([]string, error) {
	raw, found := c[name]
	if !found {
		var elsewhere map[string]any
		if json.Unmarshal(c["_claim_names"], &elsewhere) == nil && elsewhere[name] != nil {
			return nil, refused("the provider left the claim %q out of your ID token, as some do for people in many groups: "+
				"have it send only the groups that this dashboard needs", name)
		}
		return nil, nil
	}
	if one := c.text(name); one != "" {
		return []string{one}, nil
	}
	var groups []string
	if err := json.Unmarshal(raw, &groups); err != nil && string(raw) != `""` {
		return nil, refused("the claim %q of the provider's ID token is neither a string nor a list of strings", name)
	}
	return groups, nil
}
