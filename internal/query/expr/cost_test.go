package expr

import (
	"iter"
	"strings"
	"testing"
	"time"

	"fleetlens.io/fleetlens/internal/object/podfacts"
)

type document string

func (document) Cluster() string                  { return "m1" }
func (d document) JSON() string                   { return string(d) }
func (document) Facts() *podfacts.Facts           { return &podfacts.Facts{} }
func (document) Cells() iter.Seq2[string, string] { return func(func(string, string) bool) {} }

func evaluate(t *testing.T, source string) (string, error) {
	program, err := Compile(source)
	if err != nil {
		return "", err
	}
	json, _, err := NewEvaluator(time.Now()).JSON(t.Context(), program, document(`{"l":[2,1,2],"s":"abc","o":[{"a":1,"b":2},{"b":2,"a":1},{"a":1}]}`))
	return json, err
}

func TestAShortExpressionCannotRunAway(t *testing.T) {
	const costly = "on one object"
	long := "lists.range(50).map(i, '" + strings.Repeat("a", 1000) + "').join()"
	many := func(name string) string { return "[" + strings.Repeat(name+",", 300) + "]" }
	// shared gives an expression a list d of 300^4 values, at little cost in memory.
	shared := func(use string) string {
		return "[" + many("1") + "].all(a, [" + many("a") + "].all(b, [" + many("b") + "].all(c, [" + many("c") + "].all(d, " + use + "))))"
	}
	for source, want := range map[string]string{
		shared("d == d"):                  costly,
		shared("d in [d]"):                costly,
		shared("d.flatten(3).size() > 0"): costly,
		shared("object[dyn(d)]"):          costly,
		"[lists.range(2000)].map(l, l.map(i, l)).flatten(2).size()":                                  costly,
		"[lists.range(2000)].map(l, l.transformMap(i, v, l)).size()":                                 costly,
		"[lists.range(2000)].all(l, l.all(i, optional.of(l) == optional.of(l)))":                     costly,
		"lists.range(90000).distinct().size()":                                                       costly,
		"sets.contains(lists.range(45000), lists.range(45000))":                                      costly,
		"lists.range(2000000000).size()":                                                             "range",
		"[dyn(b'a')]" + strings.Repeat(".map(b, dyn(b"+strings.Repeat("+b", 60)+"))", 4) + ".size()": costly,
		long + ".matches('(a|aa){300}b')":                                                            costly,
		long + ".matches('(a|aa){300}b' + cluster)":                                                  costly,
		long + ".findAll('a*b|a')":                                                                   costly,
		"cluster.find('" + strings.Repeat(".{1000}", 9) + "')":                                       "steps",
		"'%.9f'.format([1.0])":                                                                       "format is not available",
		"optional.of(1)" + strings.Repeat(".optMap(x, x)", 60):                                       "optMap is not available",
		"optional.of(1)" + strings.Repeat(".optFlatMap(x, optional.of(x))", 60):                      "optFlatMap is not available",
	} {
		if _, err := evaluate(t, source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("…%s: got %.200v, want %q", source[max(len(source)-60, 0):], err, want)
		}
	}
}

func TestGuardedCallsKeepTheirMeaning(t *testing.T) {
	for source, want := range map[string]string{
		"object.l.distinct()":                           "[2,1]",
		"object.o.distinct().size()":                    "2",
		"[object.l, dyn([3])].flatten()":                "[2,1,2,3]",
		"[[object.l]].flatten(2).slice(0, 2).reverse()": "[1,2]",
		"[sets.contains(object.l, [1]), sets.intersects(object.l, [3]), sets.equivalent(object.l, [1, 2])]":  "[true,false,true]",
		"[object.s.indexOf('c'), object.s.indexOf('a', 1), object.l.lastIndexOf(2)]":                         "[2,-1,2]",
		"{'k': object.s, ?'none': object.?x}":                                                                `{"k":"abc"}`,
		"[object.s, dyn(cluster)][1]":                                                                        `"m1"`,
		"'abc' in [cluster, string(object.s)]":                                                               "true",
		"object.o.map(o, o == {'a': 1})":                                                                     "[false,false,true]",
		"object.l.transformMap(i, v, v).size()":                                                              "3",
		"[object.s.matches('^a'), matches(cluster, 'x'), cluster.matches(cluster)]":                          "[true,false,true]",
		"object.s.findAll('[ac]') + object.s.findAll('.', 1) + [object.s.find('b.'), cluster.find(cluster)]": `["a","c","a","bc","m1"]`,
		"object.l.sortBy(v, -v)":                                                                             "[2,2,1]",
	} {
		if got, err := evaluate(t, source); got != want {
			t.Errorf("%s is %s (%v), want %s", source, got, err, want)
		}
	}
	for _, source := range []string{"object.s.distinct()", "object.s.flatten()", "sets.contains(object.s, [1])", "[object.x]", "object.l.matches(cluster)"} {
		if _, err := evaluate(t, source); err == nil || !strings.Contains(err.Error(), "no such") {
			t.Errorf("%s: %v", source, err)
		}
	}
}
