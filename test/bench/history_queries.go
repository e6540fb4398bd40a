package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	_ "modernc.org/sqlite" // the record's driver

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/workload"
)

const (
	// filledTime is how long a filled record's changes are spread over, and crowding how many the larger has for each in the smaller.
	filledTime = 4 * time.Hour
	crowding   = 100
)

func recordIn(dir string) string { return filepath.Join(dir, "history.db") }

// withRecord opens the record of a server that has stopped.
func withRecord(dir string, do func(*sql.DB) error) error {
	db, err := sql.Open("sqlite", recordIn(dir))
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1) // pragmas and attached files belong to a connection
	return errors.Join(do(db), db.Close())
}

// stopAndMeasure stops the server, and returns the bytes of its record that are in use.
func (s *historySite) stopAndMeasure() (bytes int64, _ error) {
	if err := s.stop(); err != nil {
		return 0, err
	}
	err := withRecord(s.dir, func(db *sql.DB) error {
		return db.QueryRow("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size").Scan(&bytes)
	})
	return bytes, err
}

// filling is a record to make of another's rows.
type filling struct {
	sourceDir string
	// The first rows of the source's changes are spread over the filledTime before end.
	rows int
	end  time.Time
}

// fillRecord restarts the server with a new record that has each row some times: once as it is, and then in other namespaces.
func (s *historySite) fillRecord(ctx context.Context, f filling, copies int) error {
	log.Print("filling a record with ", count(f.rows*copies), " changes")
	if err := s.beginRecord(ctx, "filled"); err != nil {
		return err
	}
	if err := s.stop(); err != nil {
		return err
	}
	err := withRecord(s.dir, func(db *sql.DB) error {
		// The members have other IDs in each record. CROSS JOIN keeps the rows in the order of their times.
		_, err := db.ExecContext(ctx, `PRAGMA journal_mode = off; PRAGMA synchronous = off; PRAGMA cache_size = -1000000; ATTACH :source AS source;
			CREATE TEMP TABLE originals AS SELECT row_number() OVER (ORDER BY c.time) AS number, c.id, own.id AS stream, c.namespace, c.name, c.type, c.notable, c.data
				FROM (SELECT * FROM source.changes ORDER BY time LIMIT :rows) c
				JOIN source.streams s ON s.id = c.stream JOIN source.members m ON m.id = s.member
				JOIN main.members ON main.members.name = m.name JOIN main.streams own ON own.member = main.members.id AND own.resource = s.resource;
			CREATE TEMP TABLE copies AS WITH RECURSIVE up(copy) AS (SELECT 0 UNION ALL SELECT copy + 1 FROM up WHERE copy + 1 < :copies)
				SELECT copy, iif(copy = 0, '', '-' || copy) AS suffix FROM up;
			INSERT OR FAIL INTO main.changes SELECT :start + number * :apart + copy, id + copy, stream, namespace || suffix, name, type, notable, 0, '', data
				FROM originals CROSS JOIN copies;
			UPDATE main.spans SET began = :start;
			DETACH source; PRAGMA journal_mode = wal`,
			sql.Named("source", recordIn(f.sourceDir)), sql.Named("rows", f.rows), sql.Named("copies", copies),
			sql.Named("start", f.end.Add(-filledTime).UnixMicro()), sql.Named("apart", filledTime.Microseconds()/int64(f.rows+1)))
		if err != nil {
			return err
		}
		var got int
		if err := db.QueryRowContext(ctx, "SELECT count(*) FROM changes").Scan(&got); err != nil || got == f.rows*copies {
			return err
		}
		return fmt.Errorf("the record was filled with %d changes, want %d", got, f.rows*copies)
	})
	if err != nil {
		return err
	}
	return s.start(ctx)
}

// lastHour returns the IDs of a namespace's changes in the last hour of a filling, newest first.
func (f filling) lastHour(namespace string, all bool) (ids []string, _ error) {
	err := withRecord(f.sourceDir, func(db *sql.DB) error {
		rows, err := db.Query(`SELECT printf('%016x', id) FROM (SELECT row_number() OVER (ORDER BY time) AS number, id, namespace, notable FROM changes)
			WHERE number <= ? AND number * ? > ? AND namespace = ? AND (notable OR ?) ORDER BY number DESC`,
			f.rows, filledTime.Microseconds()/int64(f.rows+1), (filledTime - time.Hour).Microseconds(), namespace, all)
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			ids = append(ids, "")
			if err := rows.Scan(&ids[len(ids)-1]); err != nil {
				return err
			}
		}
		return rows.Err()
	})
	return ids, err
}

// historyQueries asks two records for the same changes, which in the larger are among many more.
func (b *bench) historyQueries(ctx context.Context, sourceDir string, large, small *historySite) error {
	f, namespace := filling{sourceDir, b.scaled(100_000), time.Now().Truncate(time.Second)}, workload.Pod{}.Namespace()
	if err := small.fillRecord(ctx, f, 1); err != nil {
		return err
	}
	if err := large.fillRecord(ctx, f, crowding); err != nil {
		return err
	}
	for _, all := range []bool{false, true} {
		want, err := f.lastHour(namespace, all)
		if err != nil {
			return err
		}
		spec := searchv1alpha1.QuerySpec{Namespaces: []string{namespace}, Changes: &searchv1alpha1.ChangesSpec{Until: new(metav1.NewMicroTime(f.end)), All: all}}
		took, err := race(31, large.asking(ctx, spec, want), small.asking(ctx, spec, want))
		if err != nil {
			return err
		}
		name := fmt.Sprintf("history, an hour of one namespace, %s changes of %s", count(len(want)), count(f.rows*crowding))
		if all {
			name += ", with `all`"
		}
		b.add(large, row{
			name: name, measured: span(took[0]), baseline: "of " + count(f.rows) + ": " + span(took[1]),
			ratio: times(ratio(took[0], took[1])), target: "at most 3×", verdict: verdict(took[0] <= 3*took[1]),
		})
	}
	return b.historyHistogram(ctx, f, small)
}

// historyHistogram has a whole record counted, as the dashboard's timeline does, beside the same page without a count.
func (b *bench) historyHistogram(ctx context.Context, f filling, s *historySite) error {
	counting := func(interval *metav1.Duration, want int) timed {
		return func() (time.Duration, error) {
			page, took, err := s.changesPage(ctx, searchv1alpha1.QuerySpec{Limit: 100, Changes: &searchv1alpha1.ChangesSpec{
				Since: new(metav1.NewMicroTime(f.end.Add(-filledTime))), Until: new(metav1.NewMicroTime(f.end)), All: true, CountBy: interval,
			}})
			if err != nil {
				return 0, err
			} else if got := countedIn(page.History.Histogram); got != want {
				return 0, fmt.Errorf("the histogram counts %d changes, want %d", got, want)
			}
			return took, nil
		}
	}
	took, err := race(5, counting(&metav1.Duration{Duration: 5 * time.Minute}, f.rows), counting(nil, 0))
	if err != nil {
		return err
	}
	b.add(s, row{
		name: fmt.Sprintf("history, a page with a histogram of %s changes", count(f.rows)), measured: span(took[0]),
		baseline: "without: " + span(took[1]), ratio: times(ratio(took[0], took[1])),
	})
	return nil
}

func countedIn(h *searchv1alpha1.Histogram) (total int) {
	if h == nil {
		return 0
	}
	for _, c := range h.Clusters {
		for _, n := range slices.Concat(c.Changes, c.Failures, c.Recoveries) {
			total += int(n)
		}
	}
	return total
}

// asking returns a contender whose answer must be the changes of some IDs.
func (s *historySite) asking(ctx context.Context, spec searchv1alpha1.QuerySpec, want []string) timed {
	return func() (time.Duration, error) {
		page, took, err := s.changesPage(ctx, spec)
		if err != nil {
			return 0, err
		}
		if len(want) == 0 || !slices.EqualFunc(page.Changes, want, func(c searchv1alpha1.Change, id string) bool { return c.ID == id }) {
			return 0, fmt.Errorf("the hour has %d changes that are not the %d expected", len(page.Changes), len(want))
		}
		return took, nil
	}
}
