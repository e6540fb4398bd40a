package rawjson_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

func anyText(r *rand.Rand) string {
	pieces := []string{`"`, `\`, `\\`, "{", "]", ",", ":", "#", "é", "\n", "plain text"}
	var text strings.Builder
	for range r.IntN(12) {
		text.WriteString(pieces[r.IntN(len(pieces))])
	}
	return text.String()
}

func anyValue(r *rand.Rand, depth int) any {
	switch choice := r.IntN(4); {
	case choice == 0 && depth > 0:
		return []any{anyValue(r, depth-1), anyValue(r, depth-1)}[:r.IntN(3)]
	case choice == 1 && depth > 0:
		return anyObject(r, depth-1)
	}
	return []any{nil, true, -1.5e300, 7, anyText(r), anyText(r)}[r.IntN(6)]
}

func anyObject(r *rand.Rand, depth int) map[string]any {
	object := map[string]any{}
	for range r.IntN(5) {
		object[anyText(r)] = anyValue(r, depth)
	}
	return object
}

func TestSplitAgreesWithEncodingJSON(t *testing.T) {
	for seed := range uint64(2000) {
		object := anyObject(rand.New(rand.NewPCG(seed, 0)), 3)
		text, err := json.Marshal(object)
		if seed%2 == 0 {
			text, err = json.MarshalIndent(object, " ", "\t")
		}
		var want map[string]json.RawMessage
		if err != nil || json.Unmarshal(text, &want) != nil {
			t.Fatalf("seed %d: %v: %s", seed, err, text)
		}
		got := rawjson.Split(nil, string(text))
		if len(got) != len(want) {
			t.Fatalf("seed %d: %d fields, want %d: %s", seed, len(got), len(want), text)
		}
		for _, field := range got {
			if field.Value.Raw != string(want[field.Key.Str]) {
				t.Fatalf("seed %d: %s is %s, want %s", seed, field.Key.Raw, field.Value.Raw, want[field.Key.Str])
			}
		}
		// A reply that was cut off must not hang or crash the server.
		for end := range min(len(text), 200) {
			if cut := rawjson.Split(nil, string(text[:end])); len(cut) > len(got) {
				t.Fatalf("seed %d: %s has %d fields", seed, text[:end], len(cut))
			}
		}
	}
}
