package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/workload"
)

var rewrite = flag.Bool("rewrite", false, "write the record in testdata again, which is right only while its format is not released")

func TestTheDictionaryIsThatOfFormat1(t *testing.T) {
	const want = "4bc751043c33448013e1735fe719bd4bdc687cbd0ae65e4efe8bc8f1eec68582"
	if got := fmt.Sprintf("%x", sha256.Sum256(dictionary)); got != want {
		t.Errorf("the dictionary's hash is %s, so the records that exist could no longer be read", got)
	}
}

func TestAStoredRecordOfFormat1ReadsAsItDid(t *testing.T) {
	const storedFile, readingFile = "testdata/format1.db", "testdata/format1.txt"
	r := newPodRig(t)
	if *rewrite {
		r.must(os.WriteFile(storedFile, writeSample(newPodRig(t)), 0o644))
	}
	stored, err := os.ReadFile(storedFile)
	r.must(err)
	r.must(os.WriteFile(filepath.Join(r.options.Dir, recordFile), stored, 0o600))
	r.pass(time.Hour)
	r.start()
	got := r.readWhole()
	if *rewrite {
		r.must(os.WriteFile(readingFile, []byte(got), 0o644))
	}
	want, err := os.ReadFile(readingFile)
	if r.must(err); got != string(want) {
		t.Errorf("the record reads\n%s\nwant\n%s", got, want)
	}
}

func newPodRig(t *testing.T) *rig {
	r := newRig(t)
	r.resource, r.kind = schema.GroupVersionResource{Version: "v1", Resource: "pods"}, "Pod"
	return r
}

// writeSample returns a file that has each type of change, both compressions, a user and a gap.
func writeSample(r *rig) []byte {
	pod := func(step int) string { return string(workload.Pod{Change: step, Step: step}.AppendJSON(nil)) }
	large := func(image string) string {
		return r.object("a", "large", "u", fmt.Sprintf(`"spec":{"image":%q,"script":%q}`, image, strings.Repeat("echo\n", maxShort)))
	}
	r.start()
	r.list(pod(0))
	for step := 1; step <= 6; step++ {
		r.watch(pod(step), false)
	}
	r.watch(large("v1"), false)
	r.Attribute(Write{ID: change.ID("m1", "u", "2"), Began: r.time(), User: "alice", IsNotable: true})
	r.watch(large("v2"), false)
	r.settle()
	r.start()
	r.list(pod(7))
	r.settle()
	r.stop()
	file, err := os.ReadFile(filepath.Join(r.options.Dir, recordFile))
	r.must(err)
	return file
}

// readWhole describes the record's gaps, each of its changes, and the objects just before each.
func (r *rig) readWhole() string {
	var text strings.Builder
	clock := func(t time.Time) string { return t.UTC().Format("15:04:05.000000") }
	stream := r.settle()
	for _, gap := range stream.Gaps("", time.Time{}, r.time()) {
		fmt.Fprintf(&text, "gap from %s to %s: %s\n", clock(gap.Since), clock(gap.Until), gap.Why)
	}
	describeObjects := func(when time.Time) {
		objects, err := r.at(stream, when, "")
		r.must(err)
		for _, key := range slices.Sorted(maps.Keys(objects)) {
			fmt.Fprintf(&text, "  object %s %.8x\n", key, sha256.Sum256([]byte(objects[key])))
		}
	}
	for _, c := range slices.Backward(r.changes()) {
		describeObjects(c.Time.Add(-time.Microsecond))
		fmt.Fprintf(&text, "%s %s %s %s/%s manager=%q user=%q health=%q late=%t\n", clock(c.Time.Time), c.ID, c.Type, c.Namespace, c.Name, c.Manager, c.User, c.Health, c.Since != nil)
		for _, f := range c.Fields {
			fmt.Fprintf(&text, "  field %s %s %s\n", f.Path, f.Before.Raw, f.After.Raw)
		}
	}
	describeObjects(r.time())
	return text.String()
}

func TestADetailIsWrittenAsItsTagsSay(t *testing.T) {
	full := detail{
		Manager: "a\"\x00<b>", Fields: []searchv1alpha1.ChangedField{{Path: "data[\n]", Hidden: true}, {Path: "spec", After: searchv1alpha1.Value{Raw: []byte(`{"a":1}`)}}},
		MoreFields: 2, Health: "h", Message: "m", Workload: "w", Labels: []byte(`{"a":"b"}`), LabelsBefore: []byte(`{}`),
	}
	for _, d := range []detail{{}, full} {
		if want, err := json.Marshal(d); err != nil || !bytes.Equal(d.appendJSON(nil), want) {
			t.Errorf("got %s, want %s, %v", d.appendJSON(nil), want, err)
		}
	}
}

func TestWhatIsPackedComesBackOrIsFoundDamaged(t *testing.T) {
	random := rand.New(rand.NewPCG(21, 6))
	var p packer
	for round := range 500 {
		name := strings.Repeat("web-", random.IntN(4))
		var plain []byte
		for range random.IntN(1 << (round % 9)) {
			at, size := random.IntN(len(dictionary)), random.IntN(300)
			pieces := [][]byte{
				dictionary[at:min(at+size, len(dictionary))], []byte(name), bytes.Repeat([]byte{byte(at)}, size),
				fmt.Appendf(nil, "%x", sha256.Sum256(plain))[:size%65], {byte(size)}, plain[max(len(plain)-size, 0):],
			}
			plain = append(plain, pieces[random.IntN(len(pieces))]...)
		}
		packed := p.append(nil, name, plain)
		if got, err := unpack(nil, name, packed); err != nil || !bytes.Equal(got, plain) {
			t.Fatalf("round %d: got %q, %v; want %q", round, got, err, plain)
		}
		packed[random.IntN(len(packed))] ^= byte(1 + random.IntN(255))
		for _, damaged := range [][]byte{packed, packed[:1+random.IntN(len(packed))]} {
			if got, err := unpack(nil, name, damaged); !isDamage(err) && !bytes.Equal(got, plain) {
				t.Fatalf("round %d: damage gives %q, %v", round, got, err)
			}
		}
	}
}
