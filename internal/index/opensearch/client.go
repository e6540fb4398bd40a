// Package opensearch is the index that holds what registries with a backendStore select: how to reach it, what its
// documents look like, and the records that say which of them count. It knows nothing of users, and is the only
// package that holds the store's credentials.
package opensearch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/opensearch-project/opensearch-go/v4/opensearchtransport"
	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/config"
)

const (
	dialTimeout    = 5 * time.Second
	requestTimeout = time.Minute
	maxReplyBytes  = 256 << 20
)

// Client talks to one index of one OpenSearch cluster.
type Client struct {
	conf      *config.Store
	transport *opensearchtransport.Client
	// silent is when OpenSearch last left a query's first request unanswered.
	silent atomic.Pointer[time.Time]
}

// NewClient returns a client, which must be closed. It sends requests to the config's addresses and no others.
func NewClient(conf *config.Store) (*Client, error) {
	security := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	security.RootCAs.AppendCertsFromPEM(conf.CABundle)
	if len(conf.Cert) > 0 {
		pair, err := tls.X509KeyPair(conf.Cert, conf.Key)
		if err != nil {
			return nil, err
		}
		security.Certificates = []tls.Certificate{pair}
	}
	settings := opensearchtransport.Config{
		Username: conf.Username, Password: conf.Password,
		// The library would repeat a request at once after a 429.
		DisableRetry: true,
		// Its polls need rights over the whole cluster. It still checks an address that has failed with GET /, which
		// takes cluster:monitor/main. Without that right, the address is not used again while another works.
		NodeStatsInterval: -1, MaxRetryClusterHealth: -1,
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: security, TLSHandshakeTimeout: 2 * dialTimeout,
			MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute, DisableCompression: true,
		},
	}
	if conf.Token != "" {
		settings.Header = http.Header{"Authorization": {"Bearer " + conf.Token}}
	}
	for _, address := range conf.Addresses {
		parsed, err := url.Parse(address)
		if err != nil {
			return nil, err
		}
		settings.URLs = append(settings.URLs, parsed)
	}
	transport, err := opensearchtransport.New(settings)
	if err != nil {
		return nil, err
	}
	return &Client{conf: conf, transport: transport}, nil
}

// Close lets the requests in flight finish.
func (c *Client) Close() { _ = c.transport.Close() }

// Index returns the alias through which the index is read and written.
func (c *Client) Index() string {
	return fmt.Sprintf("%s-v%d", cmp.Or(c.conf.Index, "fleetlens"), mappingVersion)
}

// Do sends a request, and decodes the reply into out unless that is nil. The body is nil, []byte, or a value to
// marshal. A reply other than a success is an *Error.
func (c *Client) Do(ctx context.Context, method, path string, body, out any) error {
	content, isRaw := body.([]byte)
	if !isRaw && body != nil {
		var err error
		if content, err = json.Marshal(body); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := c.send(ctx, method, path, content)
	if err != nil {
		return fmt.Errorf("OpenSearch cannot be reached: %w", err)
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes+1))
	switch {
	case err != nil:
		return fmt.Errorf("reading OpenSearch's reply: %w", err)
	case len(reply) > maxReplyBytes:
		return fmt.Errorf("OpenSearch's reply is larger than %d MiB", maxReplyBytes>>20)
	case resp.StatusCode >= http.StatusMultipleChoices:
		return newError(resp.StatusCode, gjson.GetBytes(reply, "error"))
	case out == nil:
		return nil
	}
	if err := json.Unmarshal(reply, out); err != nil {
		return fmt.Errorf("reading OpenSearch's reply: %w", err)
	}
	return nil
}

// send passes over the addresses that cannot be dialled. The transport takes them in turn.
func (c *Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	for left := len(c.conf.Addresses); ; left-- {
		req, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header.Set("Content-Type", "application/json")
		resp, err := c.transport.Stream(req)
		if failure := (*net.OpError)(nil); left <= 1 || !errors.As(err, &failure) || failure.Op != "dial" {
			return resp, err
		}
	}
}

// Error is OpenSearch's refusal of a request, or of one operation in a bulk request.
type Error struct {
	Status int
	// Type, such as index_not_found_exception, is empty if something before OpenSearch answered.
	Type, Reason string
}

func newError(status int, details gjson.Result) *Error {
	return &Error{Status: status, Type: details.Get("type").Str, Reason: cmp.Or(details.Get("root_cause.0.reason").Str, details.Get("reason").Str)}
}

func (e *Error) Error() string {
	switch {
	case e.Status == http.StatusUnauthorized:
		return "OpenSearch rejects the credentials"
	case e.Reason == "":
		return fmt.Sprintf("OpenSearch answers %d %s", e.Status, http.StatusText(e.Status))
	}
	return fmt.Sprintf("OpenSearch answers %d: %.300s", e.Status, e.Reason)
}

// refusalIn returns the refusal that err holds, or the zero one.
func refusalIn(err error) Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return *refusal
	}
	return Error{}
}

// HasStatus reports whether err is a refusal with an HTTP status.
func HasStatus(err error, status int) bool { return refusalIn(err).Status == status }

// IsMissing reports whether err says that there is no index.
func IsMissing(err error) bool { return refusalIn(err).Type == "index_not_found_exception" }

// HasTooManyPoints reports whether err says that a node is at its search.max_open_pit_context.
func HasTooManyPoints(err error) bool {
	return strings.Contains(refusalIn(err).Reason, "max_open_pit_context")
}

// HasTooManyClauses reports whether err says that a filter is past indices.query.bool.max_clause_count.
func HasTooManyClauses(err error) bool {
	return strings.Contains(refusalIn(err).Reason, "maxClauseCount")
}
