package fulltext

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
)

func TestEveryShortWordOfALongTextIsWholeInATerm(t *testing.T) {
	var long strings.Builder
	for i := 0; long.Len() < 3*maxTermBytes; i++ {
		fmt.Fprintf(&long, "ë%d€", i)
	}
	text := long.String()
	object := fmt.Sprintf(`{"metadata":{"name":"web","annotations":{"note":"Two WORDS %s"}}}`, text)
	e, err := (&cache.Source{Layout: table.NewLiveLayout(nil)}).LiveEntry([]byte(object), nil)
	if err != nil {
		t.Fatal(err)
	}
	terms := Terms(e, object)
	if !slices.Contains(terms, "note=two") || !slices.Contains(terms, "words") ||
		slices.ContainsFunc(terms, func(term string) bool { return len(term) > maxTermBytes || !utf8.ValidString(term) }) {
		t.Errorf("the terms are %.20q", terms)
	}
	for at := range text {
		word := strings.ToValidUTF8(text[at:min(at+MaxWordBytes, len(text))], "")
		if !slices.ContainsFunc(terms, func(term string) bool { return strings.Contains(term, word) }) {
			t.Fatalf("no term has the word at %d", at)
		}
	}
}

func TestTextIsLoweredAsByTheStandardLibrary(t *testing.T) {
	for c := range rune(300) {
		for _, text := range []string{"Ab" + string(c), strings.Repeat(string(c), 9) + "Z", "ABCDEFGHIJ" + string(c) + "@[`{KLMNOPQ"} {
			if got := string(appendLower([]byte("X"), text)); got != "X"+strings.ToLower(text) {
				t.Errorf("%q is lowered to %q", text, got)
			}
		}
	}
}
