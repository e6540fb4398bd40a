package expr

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// firstOf returns an expression for the first of count fields that a variable has, or else its field last.
func firstOf(variable string, count int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s.?f0", variable)
	for i := 1; i < count; i++ {
		fmt.Fprintf(&text, ".or(%s.?f%d)", variable, i)
	}
	return text.String() + ".orValue(" + variable + ".last)"
}

func TestNestedChoicesDoNotMultiplyWhatIsRead(t *testing.T) {
	const choices = 12
	source := firstOf("object", choices) + ".all(a, " + firstOf("a", choices) + ".all(b, " + firstOf("b", choices) + ".all(c, " + firstOf("c", choices) + " == 1)))"
	env, err := environmentOnce()
	if err != nil {
		t.Fatal(err)
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		t.Fatal(issues.Err())
	}
	if count := testing.AllocsPerRun(1, func() { readsOf(ast.NativeRep().Expr()) }); count > float64(10*len(source)) {
		t.Errorf("%d characters took %.0f allocations", len(source), count)
	}
}

func TestEachOfManyChoicesIsRead(t *testing.T) {
	const choices = 2*maxPlaces + 3
	program, err := Compile(firstOf("object", choices) + ".wanted")
	if err != nil {
		t.Fatal(err)
	}
	for i := range choices {
		projected := program.Reads.Object.Append(nil, fmt.Sprintf(`{"f%d":{"other":0,"wanted":7}}`, i))
		if got, _, err := NewEvaluator(time.Now()).JSON(t.Context(), program, document(projected)); got != "7" {
			t.Errorf("%s gives %s (%v)", projected, got, err)
		}
	}
}
