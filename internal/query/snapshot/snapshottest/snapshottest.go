// Package snapshottest makes snapshots for tests.
package snapshottest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// Now is the time of every snapshot.
var Now = time.Date(2026, 1, 10, 12, 0, 0, 0, time.UTC)

var (
	ago    = regexp.MustCompile(`ago\((\w+)\)`)
	header = regexp.MustCompile(`(?s)^\s*(\S+) (\S+) (?:(\S+)/)?(\S+)(?: @\{(.*?)\}@)?(.*)$`)
)

// New returns a cluster that knows some kinds and all of those of its objects. An object is written
//
//	APIVERSION KIND [NAMESPACE/]NAME [@{more metadata}@] FIELDS
//
// with the fields in YAML's flow style. Its UID is its name, it is a day old unless it says otherwise, and ago(5m) is a time.
func New(t *testing.T, name string, known []string, objects ...string) *snapshot.Cluster {
	t.Helper()
	entries, stored := map[string][]*cache.Entry{}, cache.New(Now)
	for _, kind := range known {
		entries[kind] = nil
	}
	for _, object := range objects {
		part := header.FindStringSubmatch(object)
		if !strings.Contains(part[5], "creationTimestamp") {
			part[5] = "creationTimestamp: ago(24h), " + part[5]
		}
		text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %q, uid: %[4]q, resourceVersion: '1', %s}, %s}", part[1], part[2], part[3], part[4], part[5], part[6])
		json, err := yaml.YAMLToJSON([]byte(ago.ReplaceAllStringFunc(text, func(call string) string {
			age, _ := time.ParseDuration(ago.FindStringSubmatch(call)[1])
			return `"` + Now.Add(-age).Format(time.RFC3339) + `"`
		})))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		kind := schema.FromAPIVersionAndKind(part[1], part[2])
		resource := schema.GroupResource{Group: kind.Group, Resource: strings.ToLower(kind.Kind) + "s"}
		source := &cache.Source{Cluster: name, Kind: kind, Layout: table.NewLiveLayout(nil), Fields: cache.SelectableFields(resource, nil)}
		e, err := stored.Collection(resource.WithVersion(kind.Version)).NewEntry(source, json, nil)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		entries[snapshot.KindOf(e)] = append(entries[snapshot.KindOf(e)], e)
	}
	c := snapshot.New(name, Now)
	for kind, all := range entries {
		slices.SortFunc(all, func(a, b *cache.Entry) int { return a.Key().Compare(b.Key()) })
		c.Set(kind, all, "")
	}
	return c
}
