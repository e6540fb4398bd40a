package opensearch

import (
	"errors"
	"reflect"
	"sync"

	"fleetlens.io/fleetlens/internal/config"
)

// ErrNoStore says that no registry has a backendStore.
var ErrNoStore = errors.New("no ResourceRegistry has a backendStore")

// Store keeps a client for the fleet's latest Config. The zero value has none.
type Store struct {
	mu     sync.Mutex
	conf   *config.Store
	client *Client
	err    error
}

// Configure replaces the client if the config has changed. With nil, it closes the client.
func (s *Store) Configure(conf *config.Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if reflect.DeepEqual(conf, s.conf) {
		return
	}
	if s.client != nil {
		s.client.Close()
	}
	s.conf, s.client, s.err = conf, nil, nil
	if conf == nil {
		return
	}
	s.err = conf.Problem
	if s.err == nil {
		s.client, s.err = NewClient(conf)
	}
}

// Client returns the present client, or why there is none.
func (s *Store) Client() (*Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conf == nil {
		return nil, ErrNoStore
	}
	return s.client, s.err
}
