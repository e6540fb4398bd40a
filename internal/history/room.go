package history

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// room divides the size that the files may have.
type room struct {
	// pages is SQLite's own limit on the file. The oldest changes go once more than mark of them are in use.
	pages, mark int64
	// log is the size at which the write-ahead log is emptied. It can grow by one more transaction, which ends once it has
	// dirtied transaction bytes, and whose last change has two values of at most value bytes.
	log, transaction, value int64
}

func roomIn(size int64) room {
	const maxLogShare = 256 << 20
	share := min(size/3, maxLogShare)
	r := room{pages: (size - share) / pageSize, log: share / 5, transaction: share / 8, value: share / 5}
	r.mark = r.pages - 2*(r.transaction+2*r.value)/pageSize/3 - 8
	return r
}

var errTooSmall = &Failure{Full, "the fleet's objects alone fill the history: raise --history-size"}

// makeRoom keeps the record within its limits of age and size. No transaction may be open.
func (w *writer) makeRoom() error {
	if w.disk.isGone() {
		return errors.New("its file has been removed")
	}
	if err := w.emptyLog(w.room.log); err != nil {
		return err
	}
	if time.Since(w.trimmed) >= heartbeat {
		w.trimmed = time.Now()
		if err := w.dropUpTo(w.now() - w.options.Retention.Microseconds()); err != nil {
			return err
		} else if err := w.measure(); err != nil {
			return err
		}
	}
	for {
		used, err := w.usedPages()
		if err != nil {
			return err
		}
		aside := filepath.Join(w.options.Dir, damagedFile)
		if extra := sizeOf(aside) + sizeOf(aside+"-wal"); extra > 0 && max(used, sizeOf(w.disk.path)/pageSize)+extra/pageSize > w.room.mark {
			_, _ = os.Remove(aside), os.Remove(aside+"-wal") // the log may not be there
		}
		if used <= w.room.mark {
			return nil
		}
		horizon, found, err := w.horizonToFree((used - w.room.mark) * pageSize)
		if err != nil {
			return err
		} else if err := w.dropUpTo(horizon); err != nil {
			return err
		}
		if !found {
			if used, err = w.usedPages(); used > w.room.mark {
				return errTooSmall
			}
			return err
		}
	}
}

// horizonToFree returns the time up to which the changes take some bytes. If all of them take less, it returns the present.
func (w *writer) horizonToFree(bytes int64) (horizon int64, found bool, _ error) {
	const rowAndIndexes = 150
	var size int64
	rows, err := w.query("SELECT time, length(data) FROM changes ORDER BY time")
	err = eachRow(rows, err, []any{&horizon, &size}, func() (bool, error) {
		bytes -= size + rowAndIndexes
		return bytes > 0, nil
	})
	if bytes > 0 {
		return w.clock, false, err
	}
	return horizon, true, err
}

// usedPages needs no transaction to be open.
func (w *writer) usedPages() (used int64, _ error) {
	err := w.disk.writing.QueryRow("SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count").Scan(&used)
	return used, err
}

func (w *writer) isAtItsSize() bool {
	if w.disk == nil {
		return false
	}
	return sizeOf(w.disk.path)+sizeOf(w.disk.path+"-wal") >= (w.room.mark-8)*pageSize
}

// emptyLog folds the log into the file, if it is larger than some bytes. A long read can hold that up, and then changes
// wait in the queue.
func (w *writer) emptyLog(over int64) error {
	for sizeOf(w.disk.path+"-wal") > over {
		var isBusy bool
		if err := w.disk.writing.QueryRow("PRAGMA wal_checkpoint(TRUNCATE)").Scan(&isBusy, new(int), new(int)); err != nil || !isBusy {
			return err
		}
	}
	return nil
}

func sizeOf(path string) int64 {
	if file, err := os.Stat(path); err == nil {
		return file.Size()
	}
	return 0
}

// dropUpTo drops the changes up to a time, and the streams that have not been recorded since. It ends any transaction.
func (w *writer) dropUpTo(horizon int64) error {
	if _, err := w.exec("UPDATE record SET horizon = max(horizon, ?)", horizon); err != nil {
		return err
	}
	if err := w.deleteInSteps("changes", "time <= ?", horizon); err != nil {
		return err
	}
	// A stream's last span stays for as long as its objects do, to say since when they are not known.
	if _, err := w.exec(`DELETE FROM spans WHERE ended < ?1 AND EXISTS (
		SELECT 1 FROM spans later WHERE later.stream = spans.stream AND later.namespace = spans.namespace AND later.began > spans.began AND later.began <= ?1)`, horizon); err != nil {
		return err
	}
	for {
		var stream int64
		found, err := w.scan(`SELECT id FROM streams WHERE id != ? AND NOT EXISTS (SELECT 1 FROM spans WHERE stream = streams.id AND (ended IS NULL OR ended >= ?))`,
			[]any{w.listing, horizon}, &stream)
		if err != nil {
			return err
		} else if !found {
			return w.commit()
		}
		if err := w.dropStream(stream); err != nil {
			return err
		}
	}
}

func (w *writer) dropStream(stream int64) error {
	w.mu.Lock()
	for t := range w.tracks {
		if t.stream == stream { // it has been paused for that long, and must begin anew
			t.inStep = false
		}
	}
	w.mu.Unlock()
	for _, table := range []string{"spans", "objects"} {
		if err := w.deleteInSteps(table, "stream = ?", stream); err != nil {
			return err
		}
	}
	if _, err := w.exec("DELETE FROM streams WHERE id = ?", stream); err != nil {
		return err
	}
	_, err := w.exec("DELETE FROM members WHERE id NOT IN (SELECT member FROM streams)")
	return err
}

// deleteInSteps deletes rows in transactions that each fit in the log.
func (w *writer) deleteInSteps(table, condition string, argument int64) error {
	rows := max(w.room.transaction/(2*pageSize), 1)
	for {
		count, err := w.exec("DELETE FROM "+table+" WHERE rowid IN (SELECT rowid FROM "+table+" WHERE "+condition+" LIMIT ?)", argument, rows)
		if err != nil || count == 0 {
			return err
		}
		if err := w.commit(); err != nil {
			return err
		} else if err := w.emptyLog(w.room.log); err != nil || count < rows {
			return err
		}
	}
}

// shrink gives back the room of a file that was written with a larger limit.
func (w *writer) shrink() error {
	for {
		var pages, free int64
		if err := w.disk.writing.QueryRow("SELECT * FROM pragma_page_count, pragma_freelist_count").Scan(&pages, &free); err != nil {
			return err
		}
		if pages <= w.room.pages || free == 0 {
			_, err := w.disk.writing.Exec("PRAGMA max_page_count = " + itoa(w.room.pages))
			return cmp.Or(err, w.emptyLog(0))
		}
		rows, err := w.disk.writing.Query("PRAGMA incremental_vacuum(" + itoa(max(w.room.transaction/(4*pageSize), 1)) + ")")
		if err := cmp.Or(eachRow(rows, err, nil, func() (bool, error) { return true, nil }), w.emptyLog(w.room.log)); err != nil {
			return err
		}
	}
}

// measure brings the metrics up to date.
func (w *writer) measure() error {
	var oldest int64
	err := w.disk.writing.QueryRow("SELECT max(horizon, coalesce((SELECT min(began) FROM spans), alive)) FROM record").Scan(&oldest)
	bytes := sizeOf(w.disk.path) + sizeOf(w.disk.path+"-wal")
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stats.Oldest, w.stats.Bytes = time.UnixMicro(oldest), bytes
	return err
}
