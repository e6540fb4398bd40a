package opensearch

import (
	"errors"
	"reflect"
	"sync"
)

// Config is what a backendStore and its Secret say.
type Config struct {
	// Problem is set, instead of the rest, for a store that must not be contacted.
	Problem error

	Addresses []string
	// Index starts the index's name. The default is fleetlens.
	Index    string
	CABundle []byte

	Username, Password, Token string
	Cert, Key                 []byte
}

// ErrNoStore says that no registry has a backendStore.
var ErrNoStore = errors.New("no ResourceRegistry has a backendStore")

// Store keeps a client for the fleet's latest Config. The zero value has none.
type Store struct {
	mu     sync.Mutex
	config *Config
	client *Client
	err    error
}

// Configure replaces the client if the config has changed. With nil, it closes the client.
func (s *Store) Configure(config *Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if reflect.DeepEqual(config, s.config) {
		return
	}
	if s.client != nil {
		s.client.Close()
	}
	s.config, s.client, s.err = config, nil, nil
	if config == nil {
		return
	}
	if s.err = config.Problem; s.err == nil {
		s.client, s.err = NewClient(config)
	}
}

// Client returns the present client, or why there is none.
func (s *Store) Client() (*Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config == nil {
		return nil, ErrNoStore
	}
	return s.client, s.err
}
