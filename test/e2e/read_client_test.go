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

// The helpers here read an API as plain HTTP, so that tests see what client-go would hide.

const (
	readAsTable        = "application/json;as=Table;g=meta.k8s.io;v=v1"
	readAsMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	readAsMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// readURL is a path with a query on some server.
type readURL struct {
	config       *rest.Config
	path, accept string
}

func readPath(scope, path string) readURL {
	return readURL{config: admin.Config(scope), path: path}
}

func readPods(scope, namespace string) readURL {
	return readPath(scope, "/api/v1/namespaces/"+namespace+"/pods")
}

func (u readURL) with(query string) readURL {
	if strings.Contains(u.path, "?") {
		u.path += "&" + query
	} else {
		u.path += "?" + query
	}
	return u
}

func (u readURL) as(accept string) readURL {
	u.accept = accept
	return u
}

func (u readURL) on(config *rest.Config) readURL {
	u.config = config
	return u
}

func (u readURL) open(ctx context.Context) (*http.Response, error) {
	client, err := rest.HTTPClientFor(u.config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.config.Host+u.path, nil)
	if err != nil {
		return nil, err
	}
	if u.accept != "" {
		request.Header.Set("Accept", u.accept)
	}
	return client.Do(request)
}

type readReply struct {
	gjson.Result
	code     int
	warnings string
	gzipped  bool
}

func (u readURL) try(ctx context.Context) (readReply, error) {
	response, err := u.open(ctx)
	if err != nil {
		return readReply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && !gjson.ValidBytes(body) {
		err = fmt.Errorf("%s: %s, and not JSON: %.500s", u.path, response.Status, body)
	}
	return readReply{gjson.ParseBytes(body), response.StatusCode, strings.Join(response.Header.Values("Warning"), "\n"), response.Uncompressed}, err
}

// get ends the test unless the reply is a 200.
func (u readURL) get(t *testing.T) readReply {
	t.Helper()
	reply, err := u.try(t.Context())
	if harness.Must(t, err); reply.code != http.StatusOK {
		t.Fatalf("%s: %d: %s", u.path, reply.code, reply.Raw)
	}
	return reply
}

// await waits for a list of exactly these objects, each written name@cluster, in this order.
func (u readURL) await(t *testing.T, want ...string) (reply readReply) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) (err error) {
		if reply, err = u.try(ctx); err == nil && (reply.code != http.StatusOK || !slices.Equal(reply.names(), want)) {
			err = fmt.Errorf("%s: want %v, got %d with %v %s %s", u.path, want, reply.code, reply.names(), reply.Get("message"), reply.warnings)
		}
		return err
	})
	return reply
}

// awaitStatus waits for a Status with a code, and with some text in its message.
func (u readURL) awaitStatus(t *testing.T, code int, text string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		reply, err := u.try(ctx)
		if err == nil && (reply.code != code || reply.Get("kind").Str != "Status" || !strings.Contains(reply.Get("message").Str, text)) {
			err = fmt.Errorf("%s: want %d and %q, got %d: %.500s", u.path, code, text, reply.code, reply.Raw)
		}
		return err
	})
}

func (r readReply) version() string { return r.Get("metadata.resourceVersion").Str }

func (r readReply) objects() []gjson.Result {
	return append(r.Get("items").Array(), r.Get("rows.#.object").Array()...)
}

func (r readReply) names() []string {
	var names []string
	for _, object := range r.objects() {
		names = append(names, readName(object))
	}
	return names
}

// cells returns a Table's rows, each by column name.
func (r readReply) cells() []map[string]string {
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

func readCluster(object gjson.Result) string {
	return object.Get(`metadata.annotations.fleetlens\.io/cluster`).Str
}

// readName returns name@cluster, whether or not the object's name is qualified already.
func readName(object gjson.Result) string {
	suffix := "@" + readCluster(object)
	return strings.TrimSuffix(object.Get("metadata.name").Str, suffix) + suffix
}

type readEvent struct {
	kind   string
	object gjson.Result
}

func (e readEvent) String() string {
	if e.kind == "ERROR" {
		return "ERROR " + e.object.Get("code").String()
	}
	if row := e.object.Get("rows.0.object"); row.Exists() {
		return e.kind + " " + readName(row)
	}
	return e.kind + " " + readName(e.object)
}

func (e readEvent) version() int64 { return e.object.Get("metadata.resourceVersion").Int() }

// readWatch is an open watch. It reads from the network only inside next.
type readWatch struct {
	decoder *json.Decoder
	stop    context.CancelFunc
}

// awaitReviews waits until every member has said whether admin may watch the path. One that takes over a second, on
// a busy machine, is left out of a watch, which then ends with a 410 once it has answered.
func (u readURL) awaitReviews(t *testing.T) {
	t.Helper()
	path, _, _ := strings.Cut(u.path, "?")
	harness.Eventually(t, func(ctx context.Context) error {
		response, err := readPath("all", path).with("watch=true&labelSelector=matches-nothing").open(ctx)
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

func (u readURL) watch(t *testing.T) *readWatch {
	t.Helper()
	u.awaitReviews(t)
	ctx, cancel := context.WithCancel(t.Context())
	response, err := u.with("watch=true").open(ctx)
	w := &readWatch{stop: cancel}
	harness.Must(t, err)
	context.AfterFunc(ctx, func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		t.Fatalf("watch %s: %s: %s", u.path, response.Status, body)
	}
	w.decoder = json.NewDecoder(response.Body)
	return w
}

func (u readURL) watchAfter(t *testing.T, list readReply) *readWatch {
	t.Helper()
	return u.with("resourceVersion=" + list.version()).watch(t)
}

func (w *readWatch) try() (readEvent, error) {
	defer time.AfterFunc(harness.Timeout, w.stop).Stop()
	var raw json.RawMessage
	err := w.decoder.Decode(&raw)
	return readEvent{gjson.GetBytes(raw, "type").Str, gjson.GetBytes(raw, "object")}, err
}

func (w *readWatch) next(t *testing.T) readEvent {
	t.Helper()
	event, err := w.try()
	if err != nil {
		t.Fatalf("the watch has no next event: %v", err)
	}
	return event
}

// expect reads these events, such as "ADDED web@m1", in this order, and returns the last.
func (w *readWatch) expect(t *testing.T, want ...string) (event readEvent) {
	t.Helper()
	for _, want := range want {
		if event = w.next(t); event.String() != want {
			t.Fatalf("want the event %s, got %s: %.600s", want, event, event.object.Raw)
		}
	}
	return event
}
