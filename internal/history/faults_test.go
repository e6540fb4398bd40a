package history

import (
	"strings"
	"testing"
	"time"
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
