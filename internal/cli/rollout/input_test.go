package rollout

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/cli-runtime/pkg/resource"

	"fleetlens.io/fleetlens/internal/query/change"
)

const (
	configMap     = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  k: v\n"
	configMapJSON = `{"apiVersion":"v1","data":{"k":"v"},"kind":"ConfigMap","metadata":{"name":"a"}}`
)

// read returns the manifests as JSON, or the error.
func read(files resource.FilenameOptions, stdin string) (text string) {
	manifests, err := ReadManifests(files, strings.NewReader(stdin))
	if err != nil {
		return "error: " + err.Error()
	}
	for _, manifest := range manifests {
		text += change.JSON(manifest.Object)
	}
	return text
}

func write(t *testing.T, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAManifestIsReadHoweverItWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(configMap)
	for name, text := range map[string]string{
		"plain": configMap, "JSON": configMapJSON, "with a mark": "\ufeff" + configMap, "UTF-16": utf16, "CRLF": strings.ReplaceAll(configMap, "\n", "\r\n"),
		"among empty documents": "---\n# none\n---\n" + configMap + "---\n", "in a List": `{"apiVersion":"v1","kind":"List","items":[` + configMapJSON + `]}`,
		"as read through the fleet": `{apiVersion: v1, kind: ConfigMap, data: {k: v}, metadata: {name: a@m1, uid: u, resourceVersion: "1767000000000000",
		  creationTimestamp: "2026-01-01T00:00:00Z", labels: {fleetlens.io/cluster: m1}, annotations: {fleetlens.io/cluster: m1}}}`,
	} {
		text = strings.ReplaceAll(text, "\t", " ")
		if name == "as read through the fleet" { // a document that starts with a brace is taken for JSON
			text = "---\n" + text
		}
		for _, source := range []string{"-", write(t, t.TempDir(), "a.yaml", text)} {
			if got := read(resource.FilenameOptions{Filenames: []string{source}}, text); got != configMapJSON {
				t.Errorf("%s, from %s: got %s", name, source, got)
			}
		}
	}
}

func TestFoldersAndKustomizationsAreRead(t *testing.T) {
	folder := t.TempDir()
	write(t, folder, "a.yaml", configMap)
	write(t, folder, "README.md", "not a manifest")
	if got := read(resource.FilenameOptions{Filenames: []string{folder}}, ""); got != configMapJSON {
		t.Errorf("a folder: got %s", got)
	}
	write(t, folder, "kustomization.yaml", "namePrefix: x-\nresources: [a.yaml]\n")
	if got := read(resource.FilenameOptions{Kustomize: folder}, ""); got != strings.Replace(configMapJSON, `"a"`, `"x-a"`, 1) {
		t.Errorf("a kustomization: got %s", got)
	}
}

func TestBadInputNamesItsCauseAndQuotesNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "has no objects",
		"a: [":                                 "line 1",
		"apiVersion: v1\nkind: ConfigMap\n":    "has no metadata.name",
		"kind: ConfigMap\nmetadata: {name: a}": "has no apiVersion",
		configMap + "---\napiVersion: v1\nstringData: {password: hunter2}\n": "'Kind' is missing",
		"kind: Secret\nstringData:\n  password: *hunter2\n":                  "put it in quotes",
	} {
		if got := read(resource.FilenameOptions{Filenames: []string{"-"}}, text); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestManifestsGetTheirNamespaceAndComeOnce(t *testing.T) {
	inShop := strings.Replace(configMap, "name: a", "name: a\n  namespace: shop", 1)
	place := func(namespace string, isRequired bool) string {
		manifests, _ := ReadManifests(resource.FilenameOptions{Filenames: []string{"-"}}, strings.NewReader(configMap+"---\n"+strings.Replace(inShop, "k: v", "k: w", 1)))
		var text string
		placed, err := InNamespace(manifests, namespace, isRequired, func(warning string) { text += warning + "; " })
		for _, manifest := range placed {
			text += fmt.Sprint(manifest.GetNamespace(), manifest.Object["data"], "; ")
		}
		return text + fmt.Sprint(err)
	}
	for got, want := range map[string]string{
		place("other", false): "othermap[k:v]; shopmap[k:w]; <nil>",
		place("other", true):  "configmap/a in namespace shop does not go with --namespace other",
		place("shop", true):   "configmap/a in namespace shop is in the input twice, and the later one is used; shopmap[k:w]; <nil>",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
