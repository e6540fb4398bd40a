package expr

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"
)

func randomValue(random *rand.Rand, depth int) any {
	texts := []string{"", "a", "b", `"`, `\`, `\"}`, "]", "{[", "é<", ", :"}
	switch kind := random.IntN(4); {
	case depth == 0 || kind == 0:
		return []any{nil, true, false, 7.0, -0.5, 1e30, texts[random.IntN(len(texts))]}[random.IntN(7)]
	case kind == 1:
		list := []any{}
		for range random.IntN(4) {
			list = append(list, randomValue(random, depth-1))
		}
		return list
	}
	fields := map[string]any{}
	for range random.IntN(5) {
		fields[texts[random.IntN(len(texts))]] = randomValue(random, depth-1)
	}
	return fields
}

func randomPath(random *rand.Rand, value any) (string, any) {
	steps := map[string]any{}
	switch v := value.(type) {
	case []any:
		for i, item := range v {
			steps[strconv.Itoa(i)] = item
		}
	case map[string]any:
		for key, item := range v {
			steps[strconv.Quote(key)] = item
		}
	}
	if len(steps) == 0 || random.IntN(5) == 0 {
		return "", value
	}
	step := slices.Sorted(maps.Keys(steps))[random.IntN(len(steps))]
	rest, found := randomPath(random, steps[step])
	return "[" + step + "]" + rest, found
}

func TestFieldsReadInAnyOrderAreThoseOfTheJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 150 {
		value := map[string]any{"a": randomValue(random, 4), "b": randomValue(random, 4)}
		text, _ := json.Marshal(value)
		if i%2 == 0 {
			text, _ = json.MarshalIndent(value, " ", "\t")
		}
		e := NewEvaluator(time.Now())
		for range 6 {
			path, want := randomPath(random, value)
			program, err := Compile("object" + path)
			if err != nil {
				t.Fatal(err)
			}
			var got any
			if result, _, err := e.JSON(t.Context(), program, document(text)); err != nil || json.Unmarshal([]byte(result), &got) != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("object%s of %s is %s, %v", path, text, result, err)
			}
		}
	}
}

func TestPodRequestIsWhatTheSchedulerSetsAside(t *testing.T) {
	program, err := Compile("podRequest(object, 'cpu')")
	if err != nil {
		t.Fatal(err)
	}
	const one, two = `"resources":{"requests":{"cpu":"1"}}`, `"resources":{"requests":{"cpu":2}}`
	for spec, want := range map[string]string{
		`"containers":[{},null]`: `"0"`,
		`"containers":[{` + one + `},{` + two + `}],"overhead":{"cpu":"5m"}`:                     `"3005m"`,
		`"initContainers":[{` + two + `}],"containers":[{` + one + `}]`:                          `"2"`,
		`"initContainers":[{` + two + `,"restartPolicy":"Always"}],"containers":[{` + one + `}]`: `"3"`,
		`"containers":[{` + one + `}],` + two:                                                    `"2"`,
		`"replicas":1`:                                                                           "",
	} {
		if got, _, err := NewEvaluator(time.Now()).JSON(t.Context(), program, document(`{"spec":{`+spec+`}}`)); got != want {
			t.Errorf("%s: got %s, %v; want %s", spec, got, err, want)
		}
	}
}
