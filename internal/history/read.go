package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// writeWait is how long a reader waits for what is in the queue to be written.
const writeWait = 2 * time.Second

// Sync waits until the record has what happened up to a time, and knows who some members are. It gives up after a
// short while, and Coverage then says how far the record has come. It returns the members that have not been identified
// since they last became ready.
func (r *Recorder) Sync(ctx context.Context, until time.Time, members []uint64) (unknown []uint64) {
	ctx, cancel := context.WithTimeout(ctx, writeWait)
	defer cancel()
	for hurried := false; ; hurried = true {
		changed := r.progress.Changed()
		r.mu.Lock()
		isWritten := r.failure != nil || r.written >= until.UnixMicro()
		unknown = slices.DeleteFunc(slices.Clone(members), func(id uint64) bool { return r.members[id] != nil && r.members[id].isFresh })
		r.mu.Unlock()
		if isWritten && len(unknown) == 0 {
			return nil
		} else if !isWritten && !hurried {
			r.hurry()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return unknown
		}
	}
}

// read calls do with one snapshot of the record. It returns when ctx ends, even if the disk does not answer.
func read[T any](ctx context.Context, r *Recorder, do func(*sql.Tx) (T, error)) (none T, _ error) {
	r.mu.Lock()
	db, failure := r.db, r.failure
	r.mu.Unlock()
	if db == nil && failure != nil {
		return none, failure
	} else if db == nil {
		return none, errors.New("the history is still being opened")
	}
	var result T
	done := make(chan error, 1)
	go func() {
		done <- guarded(func() error {
			tx, err := db.reading.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer func() { _ = tx.Rollback() }()
			result, err = do(tx)
			return err
		})
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case err := <-done:
		if ctx.Err() != nil {
			return none, ctx.Err()
		} else if !isDamage(err) {
			return result, err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.db == db {
			r.damage = err
		}
		return none, fmt.Errorf("the history's file is corrupt: %w", err)
	}
}

// horizon returns the time up to which changes have been dropped, or are about to be.
func (r *Recorder) horizon(tx *sql.Tx) (horizon int64, _ error) {
	err := tx.QueryRow("SELECT horizon FROM record").Scan(&horizon)
	return max(horizon, r.now()-r.options.Retention.Microseconds()), err
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

// idsOf returns some streams by their IDs, and those as a list for SQL.
func idsOf(streams []*Stream) (byID map[int64]*Stream, list string) {
	byID = map[int64]*Stream{}
	var ids []string
	for _, s := range streams {
		if byID[s.ID] == nil {
			byID[s.ID], ids = s, append(ids, itoa(s.ID))
		}
	}
	return byID, "(" + strings.Join(ids, ",") + ")"
}
