package rollout

import (
	"errors"
	"testing"
)

func TestWhatAdmissionSaysHasNoSecretsValues(t *testing.T) {
	const secret = "apiVersion: v1, kind: Secret, metadata: {name: a}, "
	old, wanted := parse(t, secret+"data: {a: b2xkLXZhbHVl}"), parse(t, secret+`data: {a: aHVudGVyMg==}, stringData: {b: "two\nlines", c: hunter2-longer}`)
	for _, value := range []string{"hunter2", "aHVudGVyMg==", "hunter2-longer", "two\nlines", `two\nlines`, "dHdvCmxpbmVz", "old-value", "b2xkLXZhbHVl"} {
		s := stepBetween(old, wanted)
		s.warn("weak: " + value)
		s.fail(errors.New("weak: " + value))
		if want := "weak: (hidden)"; s.warnings[0] != want || s.err.Error() != want {
			t.Errorf("%q: the warning is %q, and the error %q", value, s.warnings, s.err)
		}
	}
}
