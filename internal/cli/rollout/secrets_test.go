package rollout

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/resource"
)

func TestWhatAdmissionSaysHasNoSecretsValues(t *testing.T) {
	const secret = "apiVersion: v1, kind: Secret, metadata: {name: a}, "
	old, wanted := parse(t, secret+"data: {a: b2xkLXZhbHVl}"), parse(t, secret+`data: {a: aHVudGVyMg==}, stringData: {b: "two\nlines", c: hunter2-longer}`)
	if err := foldStringData(wanted); err != nil {
		t.Fatal(err)
	}
	for _, value := range []string{"hunter2", "aHVudGVyMg==", "hunter2-longer", "two\nlines", `two\nlines`, "dHdvCmxpbmVz", "old-value", "b2xkLXZhbHVl"} {
		s := stepBetween(old, wanted)
		s.warn("weak: " + value)
		s.fail(errors.New("weak: " + value))
		if want := "weak: (hidden)"; s.warnings[0] != want || s.err.Error() != want {
			t.Errorf("%q: the warning is %q, and the error %q", value, s.warnings, s.err)
		}
	}
}

func TestStringDataIsReadAsTheDataThatItBecomes(t *testing.T) {
	got := read(resource.FilenameOptions{Filenames: []string{"-"}}, "---\n{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: YQ==, b: YQ==}, stringData: {b: b, c: null}}")
	if want := `{"apiVersion":"v1","data":{"a":"YQ==","b":"Yg==","c":""},"kind":"Secret","metadata":{"name":"a"}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMistakeInASecretQuotesNoValue(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
	for text, want := range map[string]string{
		secret + "stringData: {pw:hunter2}":                  "its colon needs a space",
		secret + "data: {pw hunter2}":                        "its data has a key that is not valid",
		secret + "stringData:\n  pw:hunter2":                 "must be a map of strings",
		secret + "stringData: {pw: [hunter2]}":               "stringData[pw] must be a string",
		secret + "stringData: {pw: !!int hunter2}":           "its tag !!int",
		secret + "stringData: {pw: !!float \"a\\nhunter2\"}": "its tag !!float",
		secret + "stringData: {pw: {{hunter2}}}":             "in quotes",
		secret + "stringData: {null: hunter2}":               "a key is missing",
		secret + "stringData: &hunter2 {pw: *hunter2}":       "contains itself",
		secret + "stringData:\n  pw: a\n---hunter2":          "only a comment may follow",
	} {
		folder := t.TempDir()
		write(t, folder, "kustomization.yaml", "resources: [a.yaml]")
		if got := read(resource.FilenameOptions{Filenames: []string{write(t, folder, "a.yaml", text)}}, ""); !strings.Contains(got, want) || strings.Contains(got, "hunter") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
		if want == "contains itself" { // kustomize follows such an anchor without end
			continue
		}
		if got := read(resource.FilenameOptions{Kustomize: folder}, ""); strings.HasPrefix(got, "error") && strings.Contains(got, "hunter") {
			t.Errorf("%q in a kustomization: got %s", text, got)
		}
	}
	for _, generator := range []string{"literals: [pw=hunter2, oops]", "literals: hunter2", "envs: [env]"} {
		folder := t.TempDir()
		write(t, folder, "env", "pw=hunter2\xff")
		write(t, folder, "kustomization.yaml", "secretGenerator: [{name: a, "+generator+"}]")
		if got := read(resource.FilenameOptions{Kustomize: folder}, ""); !strings.HasPrefix(got, "error") || strings.Contains(got, "hunter") {
			t.Errorf("%s: got %s", generator, got)
		}
	}
}
