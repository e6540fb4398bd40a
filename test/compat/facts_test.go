package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"

	"fleetlens.io/fleetlens/test/harness"
)

type object = map[string]any

// facts describes something that programs rely on. Each subject, such as a flag or a field, has some statements,
// such as "type=string". In a file, a line is a subject and its statements, with tabs between them.
type facts map[string]sets.Set[string]

func (f facts) add(subject string, statements ...string) {
	if f[subject] == nil {
		f[subject] = sets.New[string]()
	}
	f[subject].Insert(statements...)
}

func (f facts) subjects() []string { return sets.List(sets.KeySet(f)) }

func (f facts) String() string {
	var text strings.Builder
	for _, subject := range f.subjects() {
		fmt.Fprintln(&text, strings.Join(append([]string{subject}, sets.List(f[subject])...), "\t"))
	}
	return text.String()
}

func parseFacts(text string) facts {
	f := facts{}
	for line := range strings.Lines(text) {
		fields := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		f.add(fields[0], fields[1:]...)
	}
	return f
}

// A comparison says how a subject's statements of today break the promised ones.
type comparison func(promised, today sets.Set[string]) (problems []string)

// nothingLost is the comparison that allows any addition.
func nothingLost(promised, today sets.Set[string]) (problems []string) {
	for _, statement := range sets.List(promised.Difference(today)) {
		problems = append(problems, fmt.Sprintf("had %s, and now has %s", statement, sets.List(today)))
	}
	return problems
}

// broken lists the promises that today's facts do not keep. New subjects break none.
func broken(promised, today facts, compare comparison) (problems []string) {
	for _, subject := range promised.subjects() {
		if today[subject] == nil {
			problems = append(problems, subject+": is gone")
			continue
		}
		for _, problem := range compare(promised[subject], today[subject]) {
			problems = append(problems, subject+": "+problem)
		}
	}
	return problems
}

// hold fails for each promise in a file of testdata that today's facts break. With -update, today's facts replace
// the file, but only if they break nothing, so that a promise cannot be dropped by accident.
func hold(t *testing.T, name string, today facts, compare comparison) {
	t.Helper()
	dependOnSource(t)
	path := filepath.Join("testdata", name)
	stored, err := os.ReadFile(path)
	if len(today) == 0 || len(stored) == 0 && !*update {
		t.Fatalf("nothing to compare: today's build gives %d facts, and %s has %d bytes (%v)", len(today), path, len(stored), err)
	}
	for _, problem := range broken(parseFacts(string(stored)), today, compare) {
		t.Errorf("a promise in %s is broken: %s", path, problem)
	}
	if *update && !t.Failed() {
		harness.Must(t, os.WriteFile(path, []byte(today.String()), 0o644))
	}
}

// walk visits each scalar of decoded JSON, with a path such as .spec.ports[].port.
func walk(path string, value any, visit func(path string, scalar any)) {
	switch value := value.(type) {
	case object:
		for key, child := range value {
			walk(path+"."+key, child, visit)
		}
	case []any:
		for _, item := range value {
			walk(path+"[]", item, visit)
		}
	default:
		visit(path, value)
	}
}

// addValues adds each scalar of decoded JSON as a statement about its path.
func (f facts) addValues(prefix string, value any) facts {
	walk(prefix, value, func(path string, scalar any) { f.add(path, compact(scalar)) })
	return f
}

// addTypes adds the JSON type of each scalar as a statement about its path.
func (f facts) addTypes(prefix string, value any) {
	walk(prefix, value, func(path string, scalar any) {
		switch scalar.(type) {
		case string:
			f.add(path, "string")
		case float64:
			f.add(path, "number")
		case bool:
			f.add(path, "boolean")
		}
	})
}

// compact returns decoded JSON as one line.
func compact(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSpace(text.String())
}

// decode returns the objects in a stream of YAML or JSON.
func decode(t *testing.T, data []byte) (objects []object) {
	t.Helper()
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096); ; {
		var next object
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return objects
		}
		harness.Must(t, err)
		if next != nil {
			objects = append(objects, next)
		}
	}
}

// at returns what is at a path of keys in decoded JSON, or the zero value.
func at[T any](value any, keys ...string) T {
	for _, key := range keys {
		parent, _ := value.(object)
		value = parent[key]
	}
	found, _ := value.(T)
	return found
}

func TestAdditionsPassAndLossesAreNamed(t *testing.T) {
	promised := parseFacts("--limit\ttype=int\n")
	for today, want := range map[string][]string{
		"--limit\ttype=int\tshorthand=-l\n--new\ttype=bool\n": nil,
		"--limit\ttype=string\n":                              {"--limit: had type=int, and now has [type=string]"},
		"--max\ttype=int\n":                                   {"--limit: is gone"},
	} {
		if got := broken(promised, parseFacts(today), nothingLost); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", today, got, want)
		}
	}
}
