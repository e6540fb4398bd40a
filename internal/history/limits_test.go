package history

import (
	"bytes"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// noise returns a ConfigMap's data that does not compress.
func noise(bytes int) string {
	var text strings.Builder
	for text.Len() < bytes {
		text.WriteString(rand.Text())
	}
	return `"data":{"value":"` + text.String() + `"}`
}

func (r *rig) folderSize() (size int64) {
	files, err := os.ReadDir(r.options.Dir)
	r.must(err)
	for _, file := range files {
		size += sizeOf(filepath.Join(r.options.Dir, file.Name()))
	}
	return size
}

func (r *rig) set(value string) {
	r.watch(r.object("a", "cm", "u", `"data":{"value":"`+value+`"}`), false)
}

func TestChangesAndStreamsEndWithTheRetention(t *testing.T) {
	r := newRig(t)
	r.options.Retention = time.Hour
	r.start()
	r.list()
	r.set("old")
	r.pass(50 * time.Minute)
	r.set("new")
	r.pass(20 * time.Minute)
	if changes := r.changes(); len(changes) != 1 || string(changes[0].Fields[0].Before.Raw) != `"old"` {
		t.Errorf("the changes are %+v", changes)
	}
	r.track.Close("it has left")
	r.pass(2 * time.Hour)
	r.until("nothing is left", func() bool {
		r.pass(time.Second)
		rows, err := read(t.Context(), r.Recorder, func(tx *sql.Tx) (rows int, _ error) {
			err := tx.QueryRow("SELECT (SELECT count(*) FROM changes) + (SELECT count(*) FROM objects) + (SELECT count(*) FROM members)").Scan(&rows)
			return rows, err
		})
		return err == nil && rows == 0
	})
}

// expectGap checks that the stream has had one gap, and that what changed in it has been found.
func (r *rig) expectGap(why, value string) {
	r.t.Helper()
	newest, gaps := r.changes()[0], r.settle().Gaps("", time.Time{}, r.time())
	if len(gaps) != 1 || !strings.Contains(gaps[0].Why, why) || gaps[0].Until.IsZero() ||
		newest.Since == nil || !newest.Since.Time.Equal(gaps[0].Since) || string(newest.Fields[0].After.Raw) != `"`+value+`"` {
		r.t.Errorf("the gaps are %+v, and the newest change is %+v", gaps, newest)
	}
}

func TestASlowDiskHoldsUpNoStreamAndLeavesAGap(t *testing.T) {
	r := newRig(t)
	r.start()
	r.list()
	r.set("first")
	r.settle()
	r.mu.Lock()
	r.queue.limit = 20_000
	db := r.db
	r.mu.Unlock()
	stall, err := db.writing.Conn(t.Context()) // the writer has no other
	r.must(err)
	for i := range 200 {
		r.set(fmt.Sprint(i))
	}
	if stats := r.Stats(); stats.Failures[Slow] == 0 || stats.Dropped == 0 || stats.Lag < time.Minute {
		t.Errorf("the figures are %+v", stats)
	}
	r.must(stall.Close())
	r.expectGap("too slow", "199")
}

func TestADamagedFileIsSetAsideAndANewOneBegun(t *testing.T) {
	for name, from := range map[string]int{"its header": 0, "its tables": 2 * pageSize} {
		r := newRig(t)
		r.start()
		r.list()
		r.set("first")
		r.stop()
		path := filepath.Join(r.options.Dir, recordFile)
		contents, err := os.ReadFile(path)
		r.must(err)
		copy(contents[from:], bytes.Repeat([]byte("junk"), len(contents)/4))
		r.must(os.WriteFile(path, contents, 0o600))

		r.start()
		r.list(r.object("a", "cm", "u", `"data":{}`))
		r.settle()
		r.set("second")
		aside, _ := os.ReadFile(filepath.Join(r.options.Dir, damagedFile))
		if stats := r.Stats(); len(r.changes()) != 1 || stats.Failures[Damaged] != 1 || !strings.Contains(stats.LastFailure, "corrupt") || !bytes.Equal(aside, contents) {
			t.Errorf("with junk in %s, the changes are %+v: %+v", name, r.changes(), stats)
		}
	}
}

func TestAFileOfALaterFormatIsLeftAlone(t *testing.T) {
	r := newRig(t)
	db, err := connect(filepath.Join(r.options.Dir, recordFile), 1)
	r.must(err)
	_, err = db.Exec("PRAGMA user_version = 2")
	r.must(errors.Join(err, db.Close()))
	r.start()
	r.until("it refuses", func() bool { return r.Stats().Failures[Unusable] > 0 })
	if _, err := r.Coverage(t.Context(), []uint64{1}, configMaps); err == nil || !strings.Contains(err.Error(), "format 2") || r.folderSize() != pageSize {
		t.Errorf("the error is %v, and the files take %d bytes", err, r.folderSize())
	}
}

func TestASecondProcessWaitsForTheFolder(t *testing.T) {
	first, second := newRig(t), newRig(t)
	first.start()
	first.list()
	first.set("first")
	first.settle()
	second.options.Dir, second.version = first.options.Dir, first.version
	second.pass(time.Hour)
	second.start()
	second.list(second.object("a", "cm", "u", `"data":{"value":"second"}`))
	second.until("it is refused", func() bool { return second.Stats().Failures[Locked] > 0 })
	first.stop()
	second.expectGap(NotRunning, "second")
}

func TestANewClusterOfTheSameNameInheritsNothing(t *testing.T) {
	r := newRig(t)
	r.identity.SystemUID = "first"
	r.start()
	r.list()
	r.set("first")
	for _, c := range []struct {
		identity Identity
		want     int
	}{
		{Identity{Name: "m1", Target: "moved", SystemUID: "first"}, 1},
		{Identity{Name: "m1", Target: "moved"}, 1},
		{Identity{Name: "m1", Target: "moved", SystemUID: "rebuilt"}, 0},
		{Identity{Name: "m1", Target: "elsewhere"}, 0},
		{Identity{Name: "m1", Target: "moved", SystemUID: "first", UID: "joined anew"}, 0},
	} {
		r.identity = c.identity
		r.start()
		r.list(r.object("a", "cm", "u", `"data":{"value":"first"}`))
		if got := len(r.changes()); got != c.want {
			t.Errorf("%+v has %d changes, want %d", c.identity, got, c.want)
		}
	}
}

func TestASecretsValuesAreNeverStored(t *testing.T) {
	r := newRig(t)
	r.resource, r.kind = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, "Secret"
	secret := func(password string) string {
		return strings.Replace(r.object("a", "db", "u", `"data":{"user":"VALUE0","password":"`+password+`"}`), `"labels"`, `"annotations":{"copy":"`+password+`"},"labels"`, 1)
	}
	r.start()
	r.list(secret("VALUE1"))
	r.watch(secret("VALUE2"), false)
	r.start()
	r.list(secret("VALUE3"))
	r.watch(secret("VALUE3"), true)
	changes := r.changes()
	if len(changes) != 3 || changes[1].Message == "" || len(changes[2].Fields) != 2 || changes[2].Fields[1].Path != "data.password" || !changes[2].Fields[1].Hidden {
		t.Errorf("the changes are %+v", changes)
	}
	stored, err := read(t.Context(), r.Recorder, func(tx *sql.Tx) (plain []byte, _ error) {
		var name string
		var packed []byte
		rows, err := tx.Query("SELECT name, data FROM changes UNION ALL SELECT name, state FROM objects")
		err = eachRow(rows, err, []any{&name, &packed}, func() (bool, error) {
			one, err := unpack(nil, name, packed)
			plain = append(plain, one...)
			return true, err
		})
		return plain, err
	})
	if r.must(err); strings.Contains(string(stored), "VALUE") || !strings.Contains(string(stored), "password") {
		t.Errorf("the record has %q", stored)
	}
}

func TestAWriteNamesItsUserWhicheverComesFirst(t *testing.T) {
	r := newRig(t)
	r.start()
	r.list()
	write := func(user string, version int) {
		r.Attribute(Write{ID: change.ID("m1", "u", fmt.Sprint(version)), Began: r.time(), User: user})
	}
	write("ann", 1)
	write("eve", 1) // she has applied the same, a moment later
	r.set("1")
	began := r.time()
	r.set("2")
	r.Attribute(Write{ID: change.ID("m1", "u", "2"), Began: began, User: "bob"})
	r.set("3")
	r.pass(time.Second)
	write("eve", 3) // a write that changes nothing is answered with the version of someone else's
	var users []string
	for _, c := range r.changes() {
		users = append(users, c.User+" "+string(c.Type))
	}
	if got, want := strings.Join(users, ","), " Updated,bob Updated,ann "+string(searchv1alpha1.ChangeCreated); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAClockThatIsSetBackKeepsTheOrderAndIsToldOf(t *testing.T) {
	r := newRig(t)
	r.start()
	r.list()
	r.set("first")
	stream := r.settle()
	r.pass(-time.Hour)
	r.set("second")
	r.until("it is written", func() bool { return r.Stats().Recorded == 2 })
	coverage, err := r.Coverage(t.Context(), []uint64{1}, configMaps)
	r.must(err)
	found, err := r.Changes(t.Context(), Search{Parts: []Part{{Streams: []*Stream{stream}}}, Until: coverage.Written.Add(time.Second), Limit: 10})
	if r.must(err); !coverage.IsAhead || len(found.Changes) != 2 || found.Changes[0].Type != searchv1alpha1.ChangeUpdated {
		t.Errorf("the record is %+v, with %+v", coverage, found.Changes)
	}
}

func TestAFaultOfOurOwnIsNotTakenForDamage(t *testing.T) {
	if err := guarded(func() error { panic("an odd object") }); err == nil || isDamage(err) {
		t.Errorf("the error is %v", err)
	}
}
