package history

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// formatVersion is the file's user_version. A change to the tables, to the encodings of codec.go, short.go and delta.go, or to the dictionary
// needs a new one, with a migration.
const formatVersion = 1

// Times are Unix microseconds.
const tables = `
	-- alive is the time up to which the spans that have not ended are known to hold. No change up to horizon is kept.
	CREATE TABLE record (alive INTEGER NOT NULL, horizon INTEGER NOT NULL) STRICT;
	INSERT INTO record VALUES (0, 0);
	CREATE TABLE members (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, uid TEXT NOT NULL, target TEXT NOT NULL, system_uid TEXT NOT NULL) STRICT;
	CREATE INDEX members_by_name ON members (name);
	-- A stream is one resource of one member.
	CREATE TABLE streams (id INTEGER PRIMARY KEY AUTOINCREMENT, member INTEGER NOT NULL, resource TEXT NOT NULL, shape TEXT NOT NULL, UNIQUE (member, resource)) STRICT;
	-- A span is a time in which every change to a stream's objects in a namespace, or in all for '', was recorded.
	CREATE TABLE spans (stream INTEGER NOT NULL, namespace TEXT NOT NULL, began INTEGER NOT NULL, ended INTEGER, why TEXT NOT NULL DEFAULT '') STRICT;
	CREATE INDEX spans_by_stream ON spans (stream);
	CREATE TABLE objects (
		stream INTEGER NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, uid TEXT NOT NULL, version TEXT NOT NULL, trouble TEXT NOT NULL,
		state BLOB NOT NULL, UNIQUE (stream, namespace, name)) STRICT;
	CREATE TABLE changes (
		time INTEGER PRIMARY KEY, id INTEGER NOT NULL, stream INTEGER NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL,
		type INTEGER NOT NULL, notable INTEGER NOT NULL, since INTEGER NOT NULL, user TEXT NOT NULL, data BLOB NOT NULL) STRICT;
	CREATE INDEX changes_by_namespace ON changes (namespace);
	CREATE INDEX notable_changes ON changes (time) WHERE notable;
	CREATE INDEX notable_changes_by_namespace ON changes (namespace) WHERE notable;
	CREATE INDEX notable_changes_by_name ON changes (namespace, name) WHERE notable;`

const (
	recordFile, damagedFile, lockFile = "history.db", "history.damaged.db", "lock"
	pageSize                          = 4096
	maxReaders                        = 4
)

// database is the open file.
type database struct {
	path             string
	file             fs.FileInfo
	writing, reading *sql.DB
}

// connect opens a file that only its owner can read. SQLite gives its log the same mode.
func connect(path string, connections int, pragmas ...string) (*sql.DB, error) {
	// A file that is there is not opened here, since to close it would drop SQLite's locks on it.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		_ = file.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	path, err := filepath.Abs(path)
	if err = cmp.Or(err, os.Chmod(path, 0o600)); err != nil {
		return nil, err
	}
	query := url.Values{"_pragma": pragmas}
	if runtime.GOOS != "windows" && filepath.Base(path) == recordFile {
		query.Set("vfs", "unix-excl") // this keeps the log's index in memory: a mapped file that is cut short would kill the process
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query.Encode()}).String())
	if err == nil {
		db.SetMaxOpenConns(connections)
		db.SetMaxIdleConns(connections)
	}
	return db, err
}

// lockFolder keeps other processes out of a folder until the result is closed, or this one ends.
func lockFolder(dir string) (*sql.DB, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, lockFile)
	_ = os.Truncate(path, 0) // it has no contents that could be damaged. It may not be there yet.
	db, err := connect(path, 1, "journal_mode(off)")
	if err != nil {
		return nil, err
	}
	if _, err = db.Exec("BEGIN EXCLUSIVE"); codeOf(err) == sqlite3.SQLITE_BUSY {
		err = &Failure{Locked, "another process is recording in the history's folder"}
	}
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return db, nil
}

func openDatabase(dir string, room room) (_ *database, err error) {
	d := &database{path: filepath.Join(dir, recordFile)}
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	// The writer empties the log itself, so that it stays within its share of the size.
	if d.writing, err = connect(d.path, 1, "busy_timeout(1000)", "synchronous(normal)", "cache_size(-16384)", "temp_store(memory)", "wal_autocheckpoint(0)",
		fmt.Sprintf("max_page_count(%d)", room.pages)); err != nil {
		return nil, err
	}
	if err := d.prepare(); err != nil {
		return nil, err
	}
	if d.reading, err = connect(d.path, maxReaders, "busy_timeout(1000)", "query_only(1)", "temp_store(memory)"); err != nil {
		return nil, err
	}
	d.file, err = os.Stat(d.path)
	return d, err
}

// prepare makes the tables of a new file, and refuses one that it would misread.
func (d *database) prepare() error {
	var version int
	if err := d.writing.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	} else if version > formatVersion {
		return &Failure{Unusable, fmt.Sprintf("the history has format %d, and this release knows only %d: upgrade, or name another folder", version, formatVersion)}
	} else if version == formatVersion {
		return nil
	}
	_, err := d.writing.Exec(fmt.Sprintf("PRAGMA page_size = %d; PRAGMA auto_vacuum = incremental; PRAGMA journal_mode = wal; BEGIN; %s PRAGMA user_version = %d; COMMIT",
		pageSize, tables, formatVersion))
	return err
}

func (d *database) close() {
	for _, db := range []*sql.DB{d.reading, d.writing} {
		if db != nil {
			_ = db.Close() // what it has not folded into the file stays in the log
		}
	}
}

// setAside moves a damaged file out of the way of a new one.
func setAside(dir string) error {
	path, aside := filepath.Join(dir, recordFile), filepath.Join(dir, damagedFile)
	_ = os.Remove(aside + "-wal") // there may be none
	for _, suffix := range []string{"-wal", ""} {
		if err := os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// codeOf returns SQLite's primary result code, or 0.
func codeOf(err error) int {
	if e, is := errors.AsType[*sqlite.Error](err); is {
		return e.Code() & 0xff
	}
	return 0
}

func isDamage(err error) bool {
	return errors.Is(err, errDamaged) || codeOf(err) == sqlite3.SQLITE_CORRUPT || codeOf(err) == sqlite3.SQLITE_NOTADB
}

// eachRow scans the rows of a query into the same places in turn, until do returns false or an error.
func eachRow(rows *sql.Rows, err error, places []any, do func() (more bool, _ error)) error {
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for more := true; more && rows.Next(); {
		if err = rows.Scan(places...); err == nil {
			more, err = do()
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}
