package ui

import (
	"encoding/json"
	"iter"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/query/expr"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// workload is an object's JSON, as the subject of an expression.
type workload string

func (workload) Cluster() string                  { return "" }
func (w workload) JSON() string                   { return string(w) }
func (workload) Facts() *podfacts.Facts           { return nil }
func (workload) Cells() iter.Seq2[string, string] { return nil }

// workloadOf puts a pod's spec where a kind has it.
func workloadOf(kind, spec string) workload {
	for _, key := range slices.Backward(strings.Split(snapshot.PodTemplates[kind]+".spec", ".")) {
		spec = `{"` + key + `":` + spec + `}`
	}
	return workload(spec)
}

// The workload page looks for a last change among the ConfigMaps that its expression names, and the server among those of
// NamesIn. If the two differed, Fleet and that page would blame different changes.
func TestTheWorkloadPageFindsTheConfigMapsThatTheServerDoes(t *testing.T) {
	source, err := os.ReadFile("../../ui/src/workload/configmaps.cel")
	if err != nil {
		t.Fatal(err)
	}
	program, err := expr.Compile(string(source))
	if err != nil {
		t.Fatal(err)
	}
	const containers = `[{"name":"bare"},{
		"envFrom":[{"secretRef":{"name":"s"}},{"configMapRef":{"name":"b"}}],
		"env":[{"value":"v"},{"valueFrom":{"secretKeyRef":{"name":"s"}}},{"valueFrom":{"configMapKeyRef":{"name":"a"}}}]}]`
	for name, c := range map[string]struct{ spec, want string }{
		"nothing":              {`{}`, ""},
		"containers":           {`{"containers":` + containers + `}`, "a,b"},
		"init containers":      {`{"initContainers":` + containers + `}`, "a,b"},
		"ephemeral containers": {`{"ephemeralContainers":` + containers + `}`, "a,b"},
		"volumes":              {`{"volumes":[{"name":"v","emptyDir":{}},{"secret":{"secretName":"s"}},{"configMap":{"name":"a"}}]}`, "a"},
		"projected volumes":    {`{"volumes":[{"projected":{}},{"projected":{"sources":[{"secret":{"name":"s"}},{"configMap":{"name":"a"}}]}}]}`, "a"},
		"a name that repeats":  {`{"containers":` + containers + `,"volumes":[{"configMap":{"name":"b"}}]}`, "a,b"},
		"no name":              {`{"volumes":[{"configMap":{}},{"configMap":{"name":""}}]}`, ""},
	} {
		for kind := range snapshot.PodTemplates {
			object := workloadOf(kind, c.spec)
			var onPage []string
			result, _, err := expr.NewEvaluator(time.Time{}).JSON(t.Context(), program, object)
			if err == nil {
				err = json.Unmarshal([]byte(result), &onPage)
			}
			if err != nil {
				t.Fatalf("%s in a %s: %v", name, kind, err)
			}
			slices.Sort(onPage)
			onPage = slices.Compact(onPage)
			onServer := snapshot.NamesIn(snapshot.PodSpec(kind, object.JSON()), "ConfigMap")
			if !slices.Equal(onPage, onServer) || strings.Join(onServer, ",") != c.want {
				t.Errorf("%s in a %s: the page finds %q and the server %q, want %q", name, kind, onPage, onServer, c.want)
			}
		}
	}
}
