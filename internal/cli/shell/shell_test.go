package shell

import "testing"

func TestACommandKeepsNamesAsWords(t *testing.T) {
	if got, want := Command("grant", "o'brien $(id)", "--cluster-selector", "env in (a,b)", "a=b", ""), `grant 'o'\''brien $(id)' --cluster-selector 'env in (a,b)' a=b ''`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
