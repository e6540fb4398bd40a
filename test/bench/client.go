package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

const (
	acceptJSON  = "application/json"
	acceptTable = "application/json;as=Table;v=v1;g=meta.k8s.io"
)

// client asks one server over a connection of its own: HTTP/2, without compression.
type client struct {
	url       string
	token     string // for a server that takes no certificates
	transport *http.Transport
	reply     bytes.Buffer
}

func newClient(config *rest.Config) (*client, error) {
	tlsConfig, err := rest.TLSConfigFor(config)
	c := dial(config.Host, tlsConfig)
	c.token = config.BearerToken
	return c, err
}

func dial(url string, config *tls.Config) *client {
	return &client{url: url, transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableCompression: true}}
}

// another returns a client for the same server and user.
func (c *client) another() *client {
	other := dial(c.url, c.transport.TLSClientConfig.Clone())
	other.token = c.token
	return other
}

func (c *client) close() { c.transport.CloseIdleConnections() }

// open returns the body of a 200 that has no Warning of a partial answer. With a patch it sends a PATCH.
func (c *client) open(ctx context.Context, path, accept, patch string) (io.ReadCloser, error) {
	method := http.MethodGet
	if patch != "" {
		method = http.MethodPatch
	}
	req, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(patch))
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Accept", accept); patch != "" {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	// A write by a bare name is always told which member it went to.
	if warning := resp.Header.Get("Warning"); resp.StatusCode != http.StatusOK || warning != "" && patch == "" {
		defer resp.Body.Close()
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 500))
		return nil, fmt.Errorf("%s %s: %s %s: %s", method, req.URL, resp.Status, warning, body)
	}
	return resp.Body, nil
}

// fetch returns a whole reply, which is valid until the next, and the time to its last byte.
func (c *client) fetch(ctx context.Context, path, accept, patch string) ([]byte, time.Duration, error) {
	c.reply.Reset()
	start := time.Now()
	body, err := c.open(ctx, path, accept, patch)
	if err != nil {
		return nil, 0, err
	}
	defer body.Close()
	_, err = c.reply.ReadFrom(body)
	return c.reply.Bytes(), time.Since(start), err
}

// expectCount checks a reply that is too large to keep, by how often a marker occurs in it.
func (c *client) expectCount(ctx context.Context, path, accept, marker string, want int) error {
	body, err := c.open(ctx, path, accept, "")
	if err != nil {
		return err
	}
	defer body.Close()
	buffer, kept, got := make([]byte, 256<<10), 0, 0
	for err == nil {
		var n int
		n, err = body.Read(buffer[kept:])
		read := buffer[:kept+n]
		got += bytes.Count(read, []byte(marker))
		kept = copy(buffer, read[max(0, len(read)-len(marker)+1):])
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if got != want {
		return fmt.Errorf("%s%s has %d pods, want %d", c.url, path, got, want)
	}
	return nil
}
