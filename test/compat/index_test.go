//go:build opensearch

package compat

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"fleetlens.io/fleetlens/test/harness"
)

const (
	storedIndex = "testdata/stored/index.json"
	indexAlias  = "fleetlens-v1"
	indexName   = indexAlias + "-objects"

	// indexedObjects have labels, an owner, text, a selectable field and a status between them.
	indexedObjects = `
apiVersion: batch/v1
kind: Job
metadata:
  name: report
  namespace: default
  labels: {app: billing}
  annotations: {note: quarterly}
  ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: report, uid: 00000000-0000-0000-0000-000000000001}]
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: app, image: "registry.example/report:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: backup, namespace: kube-system, labels: {tier: storage}}
spec:
  suspend: true
  template:
    spec: {restartPolicy: Never, containers: [{name: app, image: "registry.example/backup:1"}]}
`
)

// indexDump is all that an index holds, and the member's objects that it was made from.
type indexDump struct {
	Aliases   object     `json:"aliases"`
	Mappings  object     `json:"mappings"`
	Documents []document `json:"documents"`
	Objects   []object   `json:"objects"`
}

type document struct {
	ID      string `json:"_id"`
	Version int64  `json:"_version"`
	Source  object `json:"_source"`
}

// ask sends a request straight to OpenSearch, and decodes the reply.
func ask(t *testing.T, store *harness.OpenSearch, method, path string, body, reply any) {
	t.Helper()
	var content io.Reader
	if body != nil {
		content = strings.NewReader(compact(body))
	}
	request, err := http.NewRequestWithContext(t.Context(), method, store.DirectURL+path, content)
	harness.Must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	harness.Must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusBadRequest {
		t.Fatalf("%s %s: %s, %v: %s", method, path, response.Status, err, data)
	}
	harness.Must(t, json.Unmarshal(data, &reply))
}

// writeIndex has today's worker index two Jobs of m1 and the deletion of a third. It returns the index and the
// worker's metrics, and leaves no worker running and no Job in the member.
func writeIndex(t *testing.T, store *harness.OpenSearch) (dump indexDump, scrape string) {
	ctx, m := t.Context(), fleet.Member("m1")
	harness.Must(t, m.Apply(ctx, indexedObjects))
	m.Kubectl().In("kube-system").Must(t, "patch", "job", "backup", "--subresource=status", "--type=merge",
		`--patch={"status": {"conditions": [{"type": "Suspended", "status": "True"}]}}`)
	m.Kubectl().Must(t, "create", "job", "deleted", "--image=registry.example/deleted:1")
	harness.Must(t, store.CreateRegistry(ctx, "indexed", harness.Kinds("batch/v1", "Job")...))
	var throttled atomic.Bool // once, for the metric of retries to appear
	store.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/_bulk") && !throttled.Swap(true) {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
	worker, err := fleet.StartWorker(ctx, "--lease-duration=2s")
	harness.Must(t, err)
	harness.Must(t, fleet.WaitRegistry(ctx, "indexed"))
	m.Kubectl().Must(t, "delete", "job", "deleted")
	harness.Eventually(t, func(context.Context) error {
		var found struct{ Hits struct{ Hits []document } }
		ask(t, store, http.MethodGet, "/"+indexAlias+"/_search?version=true&size=100", nil, &found)
		dump.Documents = found.Hits.Hits
		hasTombstone := slices.ContainsFunc(dump.Documents, func(d document) bool { return d.Source["deleted"] != nil })
		if !hasTombstone || !slices.ContainsFunc(dump.Documents, func(d document) bool { return at[float64](d.Source, "record", "objects") == 2 }) {
			return errors.New("the index does not show the deletion yet")
		}
		return nil
	})
	scrape, err = worker.Get(ctx, "/metrics")
	harness.Must(t, errors.Join(err, worker.Stop()))

	var settings object
	ask(t, store, http.MethodGet, "/"+indexName, nil, &settings)
	dump.Aliases, dump.Mappings = at[object](settings, indexName, "aliases"), at[object](settings, indexName, "mappings")
	for _, job := range at[[]any](decode(t, []byte(m.Kubectl().Must(t, "get", "jobs", "-A", "-o", "json")))[0], "items") {
		dump.Objects = append(dump.Objects, at[object](job))
	}
	m.Kubectl().Must(t, "delete", "jobs", "-A", "--all")
	return dump, scrape
}

// format describes an index without what differs between two runs, such as generations, UIDs and times.
func (dump indexDump) format(t *testing.T) facts {
	f := facts{}
	// The mapping is strict, so a stored index refuses a new field until a worker has added it, as rebuildPods sees to.
	f.add("mapping.dynamic", compact(dump.Mappings["dynamic"]))
	for field, mapping := range at[object](dump.Mappings, "properties") {
		f.add("mapping.properties."+field, compact(mapping))
	}
	for _, d := range dump.Documents {
		switch {
		case d.Source["record"] != nil:
			f.addTypes("record "+d.ID+" ", d.Source)
		case d.Source["deleted"] != nil:
			f.addTypes("tombstone ", d.Source)
			f.add("tombstone", fmt.Sprint("version%4=", d.Version%4))
		default:
			name := "document " + at[string](d.Source, "name") + " "
			f.addTypes(name, d.Source)
			for _, field := range []string{"cluster", "resource", "kind", "namespace", "status", "labels", "labelKeys", "fields", "owners", "text"} {
				f.addValues(name+"."+field, d.Source[field])
			}
			// A worker that carries on with a stored generation must replace its documents, not add others.
			version, err := strconv.ParseInt(at[string](dump.object(at[string](d.Source, "name")), "metadata", "resourceVersion"), 10, 64)
			harness.Must(t, err)
			f.add(name+"._id", strings.Replace(d.ID, at[string](d.Source, "generation"), "GENERATION+", 1))
			f.add(name+"._version", fmt.Sprint("4*resourceVersion+", d.Version-4*version))
		}
	}
	return f
}

func (dump indexDump) object(name string) object {
	for _, o := range dump.Objects {
		if at[string](o, "metadata", "name") == name {
			return o
		}
	}
	return nil
}

// restore replaces the index by a dump.
func (dump indexDump) restore(t *testing.T, store *harness.OpenSearch) {
	ask(t, store, http.MethodDelete, "/"+indexName, nil, nil)
	ask(t, store, http.MethodPut, "/"+indexName, object{"aliases": dump.Aliases, "mappings": dump.Mappings}, nil)
	for _, d := range dump.Documents {
		if record := at[object](d.Source, "record"); record != nil {
			// A record names its Cluster by a hash of UID, endpoint and server name, and each run has other ones.
			cluster, err := fleet.Host.Fleetlens.FleetV1alpha1().Clusters().Get(t.Context(), at[string](record, "cluster"), metav1.GetOptions{})
			harness.Must(t, err)
			record["target"] = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%s %q %q", cluster.UID, cluster.Spec.APIEndpoint, cluster.Spec.TLSServerName)))
		}
		ask(t, store, http.MethodPut, fmt.Sprintf("/%s/_doc/%s?refresh=true&version_type=external&version=%d", indexAlias, d.ID, d.Version), d.Source, nil)
	}
}

func TestAStoredIndexOpensWhole(t *testing.T) {
	store, err := fleet.StartOpenSearch(t.Context(), harness.OpenSearchOptions{})
	harness.Must(t, err)
	t.Cleanup(func() { fleet.Host.Kubectl().Run(context.Background(), "delete", "resourceregistry", "indexed") })
	today, scrape := writeIndex(t, store)
	hold(t, "metrics-index.txt", metricFacts(scrape), nothingLost)
	if _, err := os.Stat(storedIndex); *update && errors.Is(err, fs.ErrNotExist) {
		var indented bytes.Buffer
		harness.Must(t, json.Indent(&indented, []byte(compact(today)+"\n"), "", " "))
		harness.Must(t, os.WriteFile(storedIndex, indented.Bytes(), 0o644))
	}
	var stored indexDump
	harness.Must(t, json.Unmarshal(read(t, storedIndex), &stored))
	for _, problem := range broken(stored.format(t), today.format(t), nothingLost) {
		t.Errorf("today's worker does not write the format of %s: %s", storedIndex, problem)
	}

	if added := sets.KeySet(at[object](today.Mappings, "properties")).Difference(sets.KeySet(at[object](stored.Mappings, "properties"))); !added.Equal(sets.New("pod")) {
		t.Errorf("today's mapping adds %v, and workers add only pod to a stored index", sets.List(added))
	}

	// The member has no Jobs by now, so every answer comes from the stored documents.
	stored.restore(t, store)
	for filter, want := range map[string][]string{
		"--sort name":                           {"backup", "report"},
		"-n kube-system":                        {"backup"},
		"-l app=billing":                        {"report"},
		"-l tier":                               {"backup"},
		"--field-selector metadata.name=backup": {"backup"},
		"--where cells.Status=='Suspended'":     {"backup"},
		"quarterly":                             {"report"},
	} {
		harness.Eventually(t, func(context.Context) error { // the server may still know the records of today's worker
			var names []string
			for _, row := range at[[]any](decode(t, fleetlens(t, "search -k jobs --include-object -o json "+filter))[0], "rows") {
				name := at[string](row, "name")
				names = append(names, name)
				for _, part := range []string{"spec", "status"} {
					if got := at[object](row, "object", part); !reflect.DeepEqual(got, stored.object(name)[part]) {
						return fmt.Errorf("the stored Job %s opens with the %s %s", name, part, compact(got))
					}
				}
				if got, want := at[string](row, "uid"), at[string](stored.object(name), "metadata", "uid"); got != want {
					return fmt.Errorf("the stored Job %s opens with the UID %s, not %s", name, got, want)
				}
			}
			if !slices.Equal(names, want) {
				return fmt.Errorf("in %s, search %s finds %v, not %v", storedIndex, filter, names, want)
			}
			return nil
		})
	}
	rebuildPods(t, store)
}
