package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/harness"
)

// Values of the Accept header.
const (
	AsTable        = "application/json;as=Table;g=meta.k8s.io;v=v1"
	AsMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	AsMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// URL is a path with a query on some server. It reads as plain HTTP, so that tests see what client-go would hide.
type URL struct {
	Config       *rest.Config
	Path, accept string
}

// ScopeURL returns a path of a scope, which the administrator asks for.
func ScopeURL(scope, path string) URL {
	return URL{Config: admin.Config(scope), Path: path}
}

// PodsURL returns the URL of a namespace's pods in a scope.
func PodsURL(scope, namespace string) URL {
	return ScopeURL(scope, "/api/v1/namespaces/"+namespace+"/pods")
}

// With adds parameters to the query.
func (u URL) With(query string) URL {
	if strings.Contains(u.Path, "?") {
		u.Path += "&" + query
	} else {
		u.Path += "?" + query
	}
	return u
}

// As sets the Accept header.
func (u URL) As(accept string) URL {
	u.accept = accept
	return u
}

// On sends the request to another server, or as another user.
func (u URL) On(config *rest.Config) URL {
	u.Config = config
	return u
}

func (u URL) open(ctx context.Context) (*http.Response, error) {
	client, err := rest.HTTPClientFor(u.Config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.Config.Host+u.Path, nil)
	if err != nil {
		return nil, err
	}
	if u.accept != "" {
		request.Header.Set("Accept", u.accept)
	}
	return client.Do(request)
}

// Document is the JSON that a URL answers with.
type Document struct {
	gjson.Result
	code     int
	Warnings string
	Gzipped  bool
}

// Try returns the reply whatever its code, and fails if it is not JSON.
func (u URL) Try(ctx context.Context) (Document, error) {
	response, err := u.open(ctx)
	if err != nil {
		return Document{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && !gjson.ValidBytes(body) {
		err = fmt.Errorf("%s: %s, and not JSON: %.500s", u.Path, response.Status, body)
	}
	return Document{gjson.ParseBytes(body), response.StatusCode, strings.Join(response.Header.Values("Warning"), "\n"), response.Uncompressed}, err
}

// Get ends the test unless the reply is a 200.
func (u URL) Get(t *testing.T) Document {
	t.Helper()
	reply, err := u.Try(t.Context())
	if harness.Must(t, err); reply.code != http.StatusOK {
		t.Fatalf("%s: %d: %s", u.Path, reply.code, reply.Raw)
	}
	return reply
}

// Await waits for a list of exactly these objects, each written name@cluster, in this order.
func (u URL) Await(t *testing.T, want ...string) (reply Document) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) (err error) {
		if reply, err = u.Try(ctx); err == nil && (reply.code != http.StatusOK || !slices.Equal(reply.Names(), want)) {
			err = fmt.Errorf("%s: want %v, got %d with %v %s %s", u.Path, want, reply.code, reply.Names(), reply.Get("message"), reply.Warnings)
		}
		return err
	})
	return reply
}

// AwaitStatus waits for a Status with a code, and with some text in its message.
func (u URL) AwaitStatus(t *testing.T, code int, text string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		reply, err := u.Try(ctx)
		if err == nil && (reply.code != code || reply.Get("kind").Str != "Status" || !strings.Contains(reply.Get("message").Str, text)) {
			err = fmt.Errorf("%s: want %d and %q, got %d: %.500s", u.Path, code, text, reply.code, reply.Raw)
		}
		return err
	})
}

// Version returns the resourceVersion.
func (r Document) Version() string { return r.Get("metadata.resourceVersion").Str }

// Objects returns the items of a list, or the objects of a Table's rows.
func (r Document) Objects() []gjson.Result {
	return append(r.Get("items").Array(), r.Get("rows.#.object").Array()...)
}

// Names returns each of Objects as name@cluster.
func (r Document) Names() []string {
	var names []string
	for _, object := range r.Objects() {
		names = append(names, nameOf(object))
	}
	return names
}

// Cells returns a Table's rows, each by column name.
func (r Document) Cells() []map[string]string {
	var rows []map[string]string
	for _, cells := range r.Get("rows.#.cells").Array() {
		row := map[string]string{}
		for i, column := range r.Get("columnDefinitions.#.name").Array() {
			row[column.Str] = cells.Get(fmt.Sprint(i)).String()
		}
		rows = append(rows, row)
	}
	return rows
}

// ClusterOf returns the member that an object's annotation names.
func ClusterOf(object gjson.Result) string {
	return object.Get(`metadata.annotations.fleetlens\.io/cluster`).Str
}

// nameOf returns name@cluster, whether or not the object's name is qualified already.
func nameOf(object gjson.Result) string {
	suffix := "@" + ClusterOf(object)
	return strings.TrimSuffix(object.Get("metadata.name").Str, suffix) + suffix
}

// Event is an event of a Watch. It prints like "ADDED web@m1" or "ERROR 410".
type Event struct {
	Kind   string
	Object gjson.Result
}

func (e Event) String() string {
	if e.Kind == "ERROR" {
		return "ERROR " + e.Object.Get("code").String()
	}
	if row := e.Object.Get("rows.0.object"); row.Exists() {
		return e.Kind + " " + nameOf(row)
	}
	return e.Kind + " " + nameOf(e.Object)
}

// Version returns the object's resourceVersion.
func (e Event) Version() int64 { return e.Object.Get("metadata.resourceVersion").Int() }

// Watch is an open watch. It reads from the network only inside Next and Try.
type Watch struct {
	decoder *json.Decoder
	Stop    context.CancelFunc
}

// AwaitReviews waits until every member has said whether admin may watch the path. One that takes over a second, on
// a busy machine, is left out of a watch, which then ends with a 410 once it has answered.
func (u URL) AwaitReviews(t *testing.T) {
	t.Helper()
	path, _, _ := strings.Cut(u.Path, "?")
	harness.Eventually(t, func(ctx context.Context) error {
		response, err := ScopeURL("all", path).With("watch=true&labelSelector=matches-nothing").open(ctx)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if warnings := fmt.Sprint(response.Header.Values("Warning")); response.StatusCode >= 500 || strings.Contains(warnings, "access review") {
			return fmt.Errorf("watch %s: %s %s", path, response.Status, warnings)
		}
		return nil
	})
}

// Watch opens a watch that lasts until the test ends.
func (u URL) Watch(t *testing.T) *Watch {
	t.Helper()
	u.AwaitReviews(t)
	ctx, cancel := context.WithCancel(t.Context())
	response, err := u.With("watch=true").open(ctx)
	w := &Watch{Stop: cancel}
	harness.Must(t, err)
	context.AfterFunc(ctx, func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		t.Fatalf("watch %s: %s: %s", u.Path, response.Status, body)
	}
	w.decoder = json.NewDecoder(response.Body)
	return w
}

// WatchAfter opens a watch from the version of a list.
func (u URL) WatchAfter(t *testing.T, list Document) *Watch {
	t.Helper()
	return u.With("resourceVersion=" + list.Version()).Watch(t)
}

// Try returns the next event. It stops the watch if none comes within harness.Timeout.
func (w *Watch) Try() (Event, error) {
	defer time.AfterFunc(harness.Timeout, w.Stop).Stop()
	var raw json.RawMessage
	err := w.decoder.Decode(&raw)
	return Event{gjson.GetBytes(raw, "type").Str, gjson.GetBytes(raw, "object")}, err
}

// Next is Try, but ends the test if there is no event.
func (w *Watch) Next(t *testing.T) Event {
	t.Helper()
	event, err := w.Try()
	if err != nil {
		t.Fatalf("the watch has no next event: %v", err)
	}
	return event
}

// Expect reads these events, such as "ADDED web@m1", in this order, and returns the last.
func (w *Watch) Expect(t *testing.T, want ...string) (event Event) {
	t.Helper()
	for _, want := range want {
		if event = w.Next(t); event.String() != want {
			t.Fatalf("want the event %s, got %s: %.600s", want, event, event.Object.Raw)
		}
	}
	return event
}
