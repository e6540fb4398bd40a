package history

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"syscall"
	"time"

	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// heartbeat is how often a record in which nothing changes is told that it is still being kept.
	heartbeat = time.Second
	// writeMemory is how long the user of a write is remembered for its change, which for a pod's deletion comes last.
	writeMemory = 2 * time.Minute
)

// writer empties the queue into the record. It belongs to one goroutine. After an error it must do nothing until abandon:
// the transaction may still hold the only connection, or SQLite may have rolled it back.
type writer struct {
	*Recorder
	lock *sql.DB
	disk *database
	room room

	// tx is the open transaction, if there is one. It has been open since began, and has dirtied about txBytes.
	tx         *sql.Tx
	statements map[string]*sql.Stmt
	began      time.Time
	txBytes    int64
	txChanges  int64
	// clock is the latest time that has been given to anything, and alive is what the record has been told of that.
	clock, alive int64
	trimmed      time.Time
	// listing is the stream that is being compared with the cache, or 0.
	listing int64
	// lastFailure is why the spans that are open in the file have ended.
	lastFailure string

	writes  map[uint64]*Write
	packer  packer
	buffers struct{ state, old, plain, packed []byte }
}

// run writes until ctx ends, or something fails.
func (w *writer) run(ctx context.Context) error {
	if err := w.open(); err != nil {
		return err
	}
	ticker := time.NewTicker(commitInterval)
	defer ticker.Stop()
	for {
		isLast := ctx.Err() != nil
		if err := w.writeQueue(isLast); err != nil || isLast {
			return err
		}
		select {
		case <-ticker.C:
		case <-w.wake:
		case <-ctx.Done():
		}
	}
}

// open makes the record ready for writing, and ends the spans that were cut short.
func (w *writer) open() (err error) {
	if w.lock == nil {
		if w.lock, err = lockFolder(w.options.Dir); err != nil {
			return err
		}
		w.room, w.writes = roomIn(w.options.Size), map[uint64]*Write{}
	}
	if w.disk == nil {
		if w.disk, err = openDatabase(w.options.Dir, w.room); err != nil {
			return err
		}
		w.mu.Lock()
		w.db = w.disk
		w.mu.Unlock()
	}
	if err := w.disk.writing.QueryRow("SELECT alive FROM record").Scan(&w.alive); err != nil {
		return err
	}
	// After a failure the clock is past changes that were lost. No commit may vouch for them before the spans have ended.
	reached := w.clock
	w.clock = w.alive
	defer func() { w.clock = max(w.clock, reached) }()
	if err := w.makeRoom(); err != nil {
		return err
	}
	if _, err := w.exec("UPDATE spans SET ended = max(began, ?), why = ? WHERE ended IS NULL", w.alive, cmp.Or(w.lastFailure, NotRunning)); err != nil {
		return err
	}
	if err := w.commit(); err != nil {
		return err
	} else if err := w.shrink(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failure = nil
	return nil
}

// NotRunning is the cause of a gap from a stop, which a stream cannot tell from its member leaving the fleet.
const NotRunning = "Fleetlens was not running, or not with the cluster"

func (w *writer) writeQueue(isLast bool) error {
	w.mu.Lock()
	for t := range w.tracks {
		if isLast {
			t.pause(w.now(), NotRunning)
		}
		t.catchUp()
	}
	operations, until, damage := w.queue.take(), w.now(), w.damage
	w.damage = nil
	w.mu.Unlock()
	if damage != nil {
		return damage
	}
	for i := range operations {
		if err := w.apply(&operations[i]); err != nil {
			return err
		}
		operations[i] = operation{}
	}
	if w.clock = max(w.clock, until); w.tx != nil || w.clock-w.alive >= heartbeat.Microseconds() {
		if err := w.commit(); err != nil {
			return err
		} else if err := w.makeRoom(); err != nil {
			return err
		}
	}
	maps.DeleteFunc(w.writes, func(_ uint64, write *Write) bool { return until-write.Began.UnixMicro() > writeMemory.Microseconds() })
	w.publish()
	return nil
}

// publish tells readers that the record has all that happened up to the clock.
func (w *writer) publish() {
	w.mu.Lock()
	w.written = w.clock
	w.mu.Unlock()
	w.progress.Notify()
}

func (w *writer) apply(op *operation) (err error) {
	w.clock = max(w.clock, op.at-1)
	switch t := op.track; {
	case op.change != nil:
		err = w.change(t, op.change)
	case op.list != nil:
		err = w.list(t, op.list)
	case op.resumed:
		err = w.beginSpan(t)
	case op.paused != nil:
		_, err = w.exec("UPDATE spans SET ended = max(began, ?), why = ? WHERE stream = ? AND namespace = ? AND ended IS NULL",
			op.paused.since, op.paused.why, t.stream, t.Namespace)
	case op.write != nil && w.writes[op.write.ID] == nil: // a later write with the same result has changed nothing
		w.writes[op.write.ID] = op.write
		_, err = w.exec("UPDATE changes SET user = ?, notable = notable OR ? WHERE time >= ? AND id = ? AND since = 0",
			op.write.User, op.write.IsNotable, op.write.Began.UnixMicro(), int64(op.write.ID))
	}
	if err != nil {
		return err
	}
	return w.commitIfDue()
}

func (w *writer) beginSpan(t *Track) error {
	_, err := w.exec("INSERT INTO spans (stream, namespace, began) VALUES (?, ?, ?)", t.stream, t.Namespace, w.tick())
	return err
}

// tick returns a time that nothing else has. So the record keeps its order even if the system's clock is set back.
func (w *writer) tick() int64 {
	w.clock++
	return w.clock
}

// statement returns a statement of the open transaction, which it begins if need be.
func (w *writer) statement(query string) (_ *sql.Stmt, err error) {
	if w.tx == nil {
		if w.tx, err = w.disk.writing.Begin(); err != nil {
			return nil, err
		}
		w.statements, w.began = map[string]*sql.Stmt{}, time.Now()
	}
	if w.statements[query] == nil {
		if w.statements[query], err = w.tx.Prepare(query); err != nil {
			return nil, err
		}
	}
	return w.statements[query], nil
}

// exec returns the number of rows that a statement has changed.
func (w *writer) exec(query string, args ...any) (int64, error) {
	statement, err := w.statement(query)
	if err != nil {
		return 0, err
	}
	result, err := statement.Exec(args...)
	if w.txBytes += 2 * pageSize; err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (w *writer) query(query string, args ...any) (*sql.Rows, error) {
	statement, err := w.statement(query)
	if err != nil {
		return nil, err
	}
	return statement.Query(args...)
}

// scan reads the first row of a query, and reports whether there is one.
func (w *writer) scan(query string, args []any, places ...any) (found bool, _ error) {
	rows, err := w.query(query, args...)
	err = eachRow(rows, err, places, func() (bool, error) { found = true; return false, nil })
	return found, err
}

func (w *writer) commitIfDue() error {
	if w.tx == nil || w.txBytes < w.room.transaction && time.Since(w.began) < commitInterval {
		return nil
	}
	if err := w.commit(); err != nil {
		return err
	}
	w.publish()
	return w.makeRoom()
}

func (w *writer) commit() error {
	if _, err := w.exec("UPDATE record SET alive = ?", w.clock); err != nil {
		return err
	}
	err := w.tx.Commit()
	if w.tx, w.txBytes = nil, 0; err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stats.Recorded += w.txChanges
	w.alive, w.txChanges = w.clock, 0
	return nil
}

// explain names the cause of an error.
func (w *writer) explain(err error) *Failure {
	failure, isKnown := errors.AsType[*Failure](err)
	switch {
	case isKnown:
		return failure
	case isDamage(err):
		return &Failure{Damaged, fmt.Sprintf("the history's file was corrupt (%v), so it is now %s, and a new one has been begun", err, damagedFile)}
	case codeOf(err) == sqlite3.SQLITE_FULL && w.isAtItsSize():
		return errTooSmall
	case codeOf(err) == sqlite3.SQLITE_FULL || errors.Is(err, syscall.ENOSPC):
		return &Failure{Full, "the history's disk is full: give it more room, or lower --history-size"}
	}
	return &Failure{Unusable, fmt.Sprintf("the history's disk cannot be written: %v", err)}
}

// abandon gives up the open transaction. A file that is only full stays open, so that it can still be read.
func (w *writer) abandon(failure *Failure) {
	_ = guarded(func() error {
		if w.tx != nil {
			_ = w.tx.Rollback() // SQLite may have done that itself
		}
		return nil
	})
	w.tx, w.txBytes, w.txChanges, w.listing, w.lastFailure = nil, 0, 0, 0, failure.Message
	if failure.Cause == Damaged || w.disk != nil && w.disk.isGone() {
		w.closeDisk()
		if failure.Cause == Damaged {
			_ = setAside(w.options.Dir) // if that fails, the next attempt meets the same damage
		} else {
			w.close()
		}
	}
}

func (d *database) isGone() bool {
	now, err := os.Stat(d.path)
	return errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(now, d.file)
}

func (w *writer) closeDisk() {
	w.mu.Lock()
	w.db = nil
	w.mu.Unlock()
	if w.disk != nil {
		_ = guarded(func() error { w.disk.close(); return nil })
		w.disk = nil
	}
}

func (w *writer) close() {
	if w.closeDisk(); w.lock != nil {
		_ = w.lock.Close()
		w.lock = nil
	}
}
