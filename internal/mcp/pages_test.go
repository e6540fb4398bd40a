package mcp

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"k8s.io/apimachinery/pkg/util/cache"

	"fleetlens.io/fleetlens/internal/cli/logs"
)

var (
	continueToken = regexp.MustCompile(`(?m)^To go on.*"continue": "(.*?)"`)
	rowNumber     = regexp.MustCompile(`(?m)^\| row(\d+)`)
)

func newServer(maxBytes int) *server {
	return &server{Options: Options{MaxBytes: maxBytes}, kept: cache.NewLRUExpireCache(keptAnswers)}
}

func textOf(result *sdk.CallToolResult) string { return result.Content[0].(*sdk.TextContent).Text }

// hostile returns a text that is mostly short, and may be very long.
func hostile(random *rand.Rand) string {
	pieces := []string{"a", "漢", "😀", "\n", "\r", "\t", "\xff", "\u2028", "\U000E0041", "\nComplete.\n"}
	var text strings.Builder
	for range random.IntN(1 << random.IntN(13)) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

// worstAnswer has every part at its longest: 200 members missing for five reasons and one for a sixth, many notes, and a long command.
func worstAnswer(s *server, random *rand.Rand) *answer {
	a := s.newAnswer("search", nil)
	for i := range 200 {
		a.miss([]string{"gap in the history", "unusable context", "partly unchecked", "Forbidden", "LeftOut"}[i%5], fmt.Sprint(strings.Repeat("m", 1+random.IntN(60)), i))
		a.notes = append(a.notes, hostile(random))
	}
	a.miss("Stale", "z")
	a.lack("tail has left out what is before the last 2000 lines of each container")
	a.lack(seeWarnings)
	a.header, a.next = a.fit(strings.Repeat("COLUMN\t", 2000)).text, "To undo "+strings.Repeat("x", 220+a.cellBytes())
	return a
}

func TestPagesKeepToTheCapAndHaveEachLineOnce(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newServer([]int{MinMaxBytes, DefaultMaxBytes}[seed%2])
		a := worstAnswer(s, random)
		var want, got []string
		for i := range 1 + random.IntN(100) {
			a.add(fmt.Sprint("row", i, "\t", hostile(random)))
			want = append(want, fmt.Sprint(i))
		}
		for text := textOf(s.first(a)); ; {
			lines := strings.Split(text, "\n")
			if len(text) > s.MaxBytes || !utf8.ValidString(text) || lines[len(lines)-1] != a.next || !strings.Contains(lines[0], " more (gap in the history)") || !strings.Contains(lines[0], " z (Stale)") {
				t.Fatalf("seed %d: got %d bytes: %s", seed, len(text), text)
			}
			for _, line := range lines[2 : len(lines)-1] {
				if !strings.HasPrefix(line, dataMark) && !continueToken.MatchString(line) || strings.ContainsAny(line, "\r\u2028\U000E0041") {
					t.Fatalf("seed %d: %q is not marked as data", seed, line)
				}
			}
			for _, match := range rowNumber.FindAllStringSubmatch(text, -1) {
				got = append(got, match[1])
			}
			token := continueToken.FindStringSubmatch(text)
			if token == nil {
				break
			}
			text = textOf(s.resume(s.newAnswer("search", nil), token[1]))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: got the rows %v of %d", seed, got, len(want))
		}
	}
}

func TestAnErrorKeepsToTheCap(t *testing.T) {
	for seed := range uint64(40) {
		random, s := rand.New(rand.NewPCG(seed, 0)), newServer(MinMaxBytes)
		text := textOf(failure(worstAnswer(s, random), &advice{hostile(random), errors.New(strings.Repeat(strings.Repeat("漢", 900)+"\n", 50))}))
		if len(text) > s.MaxBytes || !utf8.ValidString(text) {
			t.Fatalf("seed %d: got %d bytes: %s", seed, len(text), text)
		}
	}
}

func TestAKeptAnswerSaysItsAgeServesOnlyItsQuestionAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(DefaultMaxBytes)
		a := s.newAnswer("search", "pods")
		for range 100_000 {
			a.add(strings.Repeat("x", 100))
		}
		first := textOf(s.first(a))
		if !strings.Contains(first, " of 100000.") || a.size > maxKeptBytes+a.lineBytes() {
			t.Errorf("kept %d bytes, and answered %.100s", a.size, first)
		}
		for _, c := range []struct {
			wait        time.Duration
			about, want string
		}{{time.Minute, "pods", "as it was 1m0s ago"}, {0, "nodes", "the same other arguments"}, {keptFor, "pods", "has expired"}} {
			time.Sleep(c.wait)
			if got := textOf(s.resume(s.newAnswer("search", c.about), continueToken.FindStringSubmatch(first)[1])); !strings.Contains(got, c.want) {
				t.Errorf("got %.200s, want %s", got, c.want)
			}
		}
	})
}

func TestALogOpensAtItsEndAndReadsDownwards(t *testing.T) {
	s := newServer(DefaultMaxBytes)
	out := &logOutput{call: &call{answer: s.newAnswer("logs", nil)}, grep: regexp.MustCompile("line|hunter2"), read: map[logs.Source]int64{}}
	for i := range 3000 {
		_ = out.Lines([]logs.Line{{Text: fmt.Sprint("line ", i)}})
	}
	_ = out.Lines([]logs.Line{{Text: `{"kind":"Secret","stringData":{"a":"hunter2"}}`}, {Text: "line " + strings.Repeat("漢", 1<<18)}})
	out.finish(5000)
	want := regexp.MustCompile(`(?s)^Incomplete: cut to lines 1 to \d+ of 3001, counted from the newest; 1 long line shortened.*line 2998\n[^\n]*line 2999\n[^\n]*bytes in all\]\nTo go on`)
	if got := textOf(s.first(out.answer)); !want.MatchString(got) || len(got) > s.MaxBytes {
		t.Errorf("got %d bytes: %s", len(got), got)
	}
}
