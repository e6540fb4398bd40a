// Package config is what a source says the fleet is: its members, its scopes, and what to keep of each member.
package config

import "fleetlens.io/fleetlens/internal/member"

// Fleet is what a host's custom resources, or a kubeconfig, say the fleet is.
type Fleet struct {
	Members []member.Spec
	Rules   []Rule
	// Store is where the objects of indexed rules are, or nil.
	Store *Store
	// Scopes come on top of the built-in ones. A member hides a scope of its name.
	Scopes []Scope
	// Aliases has further names for members' own scopes, each with its member's name.
	Aliases map[string]string
}

// Scope is a part of the fleet with a URL of its own.
type Scope struct {
	Name           string
	Targets        member.Selector
	QualifiedNames bool
	ReadOnly       bool
}

// Store is what a backendStore and its Secret say.
type Store struct {
	// Problem is set, instead of the rest, for a store that must not be contacted.
	Problem error

	Addresses []string
	// Index starts the index's name. The default is fleetlens.
	Index    string
	CABundle []byte

	Username, Password, Token string
	Cert, Key                 []byte
}
