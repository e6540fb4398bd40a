package history

import (
	"slices"
	"strings"
	"testing"
	"time"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// alter runs a statement on the writer's connection, between two of its transactions.
func (r *rig) alter(statement string) {
	r.t.Helper()
	r.mu.Lock()
	db := r.db
	r.mu.Unlock()
	_, err := db.writing.Exec(statement)
	r.must(err)
}

// refuse makes some statements fail, such as "INSERT ON changes", until the result is called.
func (r *rig) refuse(statements string) (lift func()) {
	r.alter("CREATE TRIGGER refusal BEFORE " + statements + " BEGIN SELECT RAISE(ABORT, 'refused'); END")
	return func() { r.alter("DROP TRIGGER refusal") }
}

func TestAFailureWhileMakingRoomIsReportedAndPasses(t *testing.T) {
	r := newRig(t)
	r.start()
	r.list()
	r.set("first")
	r.settle()
	lift := r.refuse("UPDATE OF horizon ON record")
	r.until("it fails", func() bool {
		r.pass(time.Second)
		return strings.Contains(r.Stats().LastFailure, "refused")
	})
	r.set("second")
	lift()
	r.expectGap("refused", "second")
}

func TestAGapBeginsBeforeTheChangesThatAFailedWriteHasLost(t *testing.T) {
	r := newRig(t)
	r.start()
	r.list()
	r.set("first")
	r.settle()
	lift := r.refuse("INSERT ON changes WHEN NEW.name = 'refused'")
	r.mu.Lock() // the two are written together
	lost := r.pass(time.Second)
	r.enqueue(operation{track: r.track, change: &changed{after: r.entry(r.object("a", "lost", "u1", `"data":{}`))}}, 0)
	r.pass(time.Second)
	r.enqueue(operation{track: r.track, change: &changed{after: r.entry(r.object("a", "refused", "u2", `"data":{}`))}}, 0)
	r.mu.Unlock()
	r.until("it fails", func() bool { return r.Stats().Failures[Unusable] > 0 })
	lift()
	// A busy machine may have committed the first by itself.
	isKept := slices.ContainsFunc(r.changes(), func(c searchv1alpha1.Change) bool { return c.Name == "lost" })
	if gaps := r.settle().Gaps("", time.Time{}, r.time()); len(gaps) != 1 || !isKept && !gaps[0].Since.Before(lost) {
		t.Errorf("a change of %s is lost, and the gaps are %+v", lost, gaps)
	}
}
