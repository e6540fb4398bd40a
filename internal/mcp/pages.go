package mcp

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"fleetlens.io/fleetlens/internal/cli/report"
)

// An answer that does not fit is kept, so that its pages neither repeat nor miss a line while the fleet changes.
const keptAnswers, keptFor = 8, 5 * time.Minute

// first returns the first page of a new answer.
func (s *server) first(a *answer) *sdk.CallToolResult {
	id := rand.Text()[:8]
	text, end := a.page(id, 0)
	if end < len(a.lines) {
		s.kept.Add(id, a, keptFor)
		time.AfterFunc(keptFor, func() { s.kept.Remove(id) }) // or an idle server would hold it for good
	}
	return textResult(text, false)
}

// resume returns a later page. asked is the empty answer of the call that asks for it.
func (s *server) resume(asked *answer, token string) *sdk.CallToolResult {
	id, place, _ := strings.Cut(token, "-")
	from, err := strconv.Atoi(place)
	kept, _ := s.kept.Get(id)
	a, isKept := kept.(*answer)
	switch {
	case err != nil || !isKept || from < 1 || from >= len(a.lines):
		return failure(asked, advise("This continue is unknown, or has expired: it lasts %s, for the last %d long answers. Ask again without it.", keptFor, keptAnswers))
	case a.question != asked.question:
		return failure(asked, advise("continue goes with the same tool and the same other arguments as before. Repeat those, or leave it out."))
	}
	text, _ := a.page(id, from)
	return textResult(text, false)
}

// page returns as many lines from a place as fit in the cap, and where the next page begins.
func (a *answer) page(id string, from int) (text string, end int) {
	end = from
	for size := 0; end < len(a.lines) && size < a.maxBytes; end++ {
		size += len(dataMark+a.lines[end].text) + 1
	}
	for text = a.render(id, from, end); len(text) > a.maxBytes && end > from+1; text = a.render(id, from, end) {
		for excess := len(text) - a.maxBytes; excess > 0 && end > from+1; end-- {
			excess -= len(dataMark+a.lines[end-1].text) + 1
		}
	}
	return shorten(text, a.maxBytes), end
}

func (a *answer) render(id string, from, end int) string {
	var lacks, lines []string
	shortened := 0
	for _, l := range a.lines[from:end] {
		if lines = append(lines, l.text); l.isShortened {
			shortened++
		}
	}
	counted := ""
	if a.fromEnd {
		slices.Reverse(lines)
		counted = ", counted from the newest"
	}
	if a.header != "" && len(lines) > 0 {
		lines = slices.Insert(lines, 0, a.header)
	}
	if total := len(a.lines) + a.dropped; end-from < total {
		lacks = append(lacks, fmt.Sprintf("cut to lines %d to %d of %d%s", from+1, end, total, counted))
	}
	if shortened > 0 {
		lacks = append(lacks, report.Count(shortened, "long line")+" shortened")
	}
	if from > 0 {
		lacks = append(lacks, "as it was "+time.Since(a.asked).Round(time.Second).String()+" ago")
	}
	text := a.verdict(lacks...) + a.data(lines)
	if end < len(a.lines) {
		text += fmt.Sprintf("\nTo go on, repeat the call with \"continue\": \"%s-%d\". Or %s.", id, end, a.narrow)
	} else if a.dropped > 0 || a.isLimited {
		text += fmt.Sprintf("\nFor the rest, %s.", a.narrow)
	}
	if a.next != "" {
		text += "\n" + a.next
	}
	return text
}
