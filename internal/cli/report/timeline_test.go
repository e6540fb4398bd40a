package report

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// The dashboard makes its own lines of changes, and ui/tests/changes-logic.spec.ts gives it the same cases. A case has
// changes, oldest first, which say only how they differ from the usual one. Its lines are newest first.
func TestTheTimelineHasTheLinesThatTheDashboardShows(t *testing.T) {
	text, err := os.ReadFile("testdata/timeline.json")
	if err != nil {
		t.Fatal(err)
	}
	var compact bytes.Buffer // as a server sends it, since a value keeps its spaces
	if err := json.Compact(&compact, text); err != nil {
		t.Fatal(err)
	}
	var fixture struct {
		Usual searchv1alpha1.Change
		Cases map[string]struct {
			Changes []json.RawMessage
			Lines   []string
		}
	}
	if err := json.Unmarshal(compact.Bytes(), &fixture); err != nil || len(fixture.Cases) == 0 {
		t.Fatalf("read %d cases: %v", len(fixture.Cases), err)
	}
	for name, c := range fixture.Cases {
		t.Run(name, func(t *testing.T) {
			var changes []searchv1alpha1.Change
			for _, own := range slices.Backward(c.Changes) {
				change := fixture.Usual.DeepCopy()
				if err := json.Unmarshal(own, change); err != nil {
					t.Fatal(err)
				}
				changes = append(changes, *change)
			}
			var lines []string
			for _, e := range timeline(changes) {
				var ids []string
				for _, change := range e {
					ids = append(ids, change.ID)
				}
				lines = append(lines, strings.Join(ids, ",")+" "+e.account())
			}
			if !slices.Equal(lines, c.Lines) {
				t.Errorf("got  %q\nwant %q", lines, c.Lines)
			}
		})
	}
}
