package logs

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/diff"
)

// cutAtRandom cuts replies within a line, half of them as if all were well. It cuts no line twice, and no two replies end alike.
func cutAtRandom(seed uint64) func(string) (int, error) {
	var mu sync.Mutex
	random, isCut := rand.New(rand.NewPCG(seed, 2)), map[string]bool{}
	return func(line string) (int, error) {
		mu.Lock()
		defer mu.Unlock()
		n := 1 + random.IntN(len(line)-1)
		if random.IntN(25) != 0 || isCut[line] || isCut[line[:n]] {
			return 0, nil
		}
		isCut[line], isCut[line[:n]] = true, true
		return n, []error{nil, io.ErrUnexpectedEOF}[random.IntN(2)]
	}
}

// storm writes lines to the pod web while it restarts, is replaced and loses its connections, and returns them.
// beforeLoss is called before each step that makes the kubelet forget a log.
func storm(m *model, random *rand.Rand, beforeLoss func()) (written []string) {
	for step := range 60 {
		switch random.IntN(14) {
		case 0:
			m.setDown(false)
		case 1:
			m.setDown(true)
		case 2:
			m.expireWatches()
		case 3, 4:
			beforeLoss()
			if random.IntN(2) == 0 {
				m.crash("web")
				m.publish("web")
				time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
			}
			m.restart("web")
			written = append(written, fmt.Sprint("started at step ", step))
			m.write("web", written[len(written)-1])
			time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
			m.publish("web")
		case 5:
			beforeLoss()
			var isSeen bool
			if m.change(func() { isSeen = m.pods["web"].isSeen }); !isSeen { // nothing tells of a pod, or a run, that comes and goes in an outage
				continue
			}
			m.remove("web")
			time.Sleep(time.Millisecond)
			m.create("web")
		default:
			time.Sleep(time.Millisecond)
			for _, text := range numbered(fmt.Sprintf("step %d line ", step), random.IntN(6)) { // they share times, and are a little out of order
				m.writeAt("web", time.Now().Add(-time.Duration(random.IntN(3))), text+"\n")
				written = append(written, text)
			}
		}
		time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
	}
	m.setDown(false)
	settle()
	return written
}

func TestFollowingNeitherLosesNorRepeatsALineThatTheKubeletStillHas(t *testing.T) {
	for seed := range uint64(90) {
		synctest.Test(t, func(t *testing.T) {
			m, tail := newModel("web"), int64(seed%4)
			m.isListOnly = seed >= 60
			want := numbered("old ", 6)
			m.write("web", want...)
			out := m.follow(t, Request{Tail: &tail})
			settle()
			m.change(func() { m.cutAt = cutAtRandom(seed) })
			want = append(want[6-tail:], storm(m, rand.New(rand.NewPCG(seed, 1)), func() {
				m.setDown(false)
				settle()
			})...)
			if got := out.texts(nil); !slices.Equal(got, want) {
				t.Fatalf("seed %d: %s", seed, diff.Diff(want, got))
			}
		})
	}
}

func TestFollowingNeverRepeatsALineAndWarnsOfAnyThatIsLost(t *testing.T) {
	for seed := range uint64(90) {
		synctest.Test(t, func(t *testing.T) {
			m := newModel("web")
			m.cutAt, m.isListOnly = cutAtRandom(seed), seed >= 60
			out := m.follow(t, Request{})
			written := storm(m, rand.New(rand.NewPCG(seed, 1)), func() {})
			got := out.texts(func(line Line) bool { return !line.Truncated })
			if len(slices.Compact(slices.Sorted(slices.Values(got)))) != len(got) {
				t.Fatalf("seed %d: a line is repeated in %q", seed, got)
			}
			isLost := slices.ContainsFunc(written, func(text string) bool { return !slices.Contains(got, text) })
			out.mu.Lock()
			defer out.mu.Unlock()
			if isLost && !strings.Contains(strings.Join(out.notes, "\n"), "may be missing") {
				t.Fatalf("seed %d: a line is lost in silence: %s\nThe notes are %q", seed, diff.Diff(written, got), out.notes)
			}
		})
	}
}

func TestFollowing(t *testing.T) {
	for name, test := range map[string]struct {
		request       Request
		before, after func(*model)
		lines, notes  []string
	}{
		"a crash loop, and then a deletion, are no cause for a note": {
			after: func(m *model) {
				for _, text := range []string{"a", "", "", "b"} {
					m.restart("web")
					m.publish("web")
					m.write("web", strings.Fields(text)...)
					settle()
				}
				m.crash("web")
				m.publish("web")
				settle()
				m.remove("web")
			},
			lines: []string{"a", "b"},
		},
		"a run that crashes at once is no cause for a note": {
			after: func(m *model) {
				m.write("web", "first run")
				m.restart("web")
				m.write("web", "second run")
				m.crash("web")
				m.publish("web")
			},
			lines: []string{"first run", "second run"},
		},
		"a restart during an outage is made up for": {
			after: func(m *model) {
				m.setDown(true)
				m.write("web", "last words")
				m.restart("web")
				m.publish("web")
				m.write("web", "restarted")
				settle()
				m.setDown(false)
			},
			lines: []string{"last words", "restarted"},
			notes: []string{"data of cluster m1 is old", "still trying to read shop/web/app in cluster m1: m1 is down", "m1 is back", "reading again from shop/web/app"},
		},
		"two restarts between two looks lose a run": {
			after: func(m *model) {
				m.setDown(true)
				for _, text := range []string{"lost", "kept"} {
					m.write("web", text)
					m.restart("web")
				}
				m.publish("web")
				m.setDown(false)
			},
			lines: []string{"kept"}, notes: []string{"lines may be missing from shop/web/app in cluster m1: it restarted again"},
		},
		"a log that is rotated during a cut is noted": {
			before: func(m *model) { m.write("web", "read") },
			after: func(m *model) {
				m.setDown(true)
				m.write("web", "lost", "kept")
				m.change(func() { m.latest("web").rotated = 2 })
				m.setDown(false)
			},
			lines: []string{"read", "kept"}, notes: []string{"rotated"},
		},
		"a pod that is deleted during a cut is noted": {
			before: func(m *model) { m.write("web", "read") },
			after: func(m *model) {
				m.setDown(false)
				m.remove("web")
			},
			lines: []string{"read"}, notes: []string{"the pod was deleted before its log was read to the end"},
		},
		"a restart after the clock was set back is noted": {
			after: func(m *model) {
				m.write("web", "before")
				m.writeAt("web", time.Now().Add(-time.Minute), "after\n")
				m.restart("web")
				m.publish("web")
			},
			lines: []string{"before", "after"}, notes: []string{"clock was set back"},
		},
		"the run before the start stays out": {
			before: func(m *model) {
				m.write("web", "history")
				m.restart("web")
				m.publish("web")
			},
			after: func(m *model) { m.write("web", "new") },
			lines: []string{"new"},
		},
		"a last line without a newline comes once": {
			after: func(m *model) {
				m.writeAt("web", time.Now(), "panic")
				m.crash("web")
				m.publish("web")
				settle()
				m.restart("web")
				m.publish("web")
				m.write("web", "again")
			},
			lines: []string{"panic", "again"},
		},
		"a new pod's run before the one that is found is read too": {
			after: func(m *model) {
				m.setDown(true)
				m.create("new")
				m.write("new", "first run")
				m.crash("new")
				m.restart("new")
				m.publish("new")
				m.write("new", "second run")
				m.setDown(false)
				settle()
				m.remove("new")
			},
			lines: []string{"first run", "second run"},
		},
		"the tail does not apply to a new pod": {
			request: Request{Tail: new(int64(0))},
			before:  func(m *model) { m.write("web", "old") },
			after: func(m *model) {
				m.setDown(true)
				m.create("new")
				m.write("new", "one", "two")
				m.setDown(false)
			},
			lines: []string{"one", "two"},
		},
		"a cluster that is down at the start has what was written since": {
			request: Request{Tail: new(int64(1))},
			before: func(m *model) {
				m.write("web", "old")
				time.Sleep(time.Hour)
				m.setDown(true)
			},
			after: func(m *model) {
				m.write("web", "one", "two")
				m.setDown(false)
			},
			lines: []string{"one", "two"}, notes: []string{"is old", "no pod matches yet", "m1 is back"},
		},
		"a container beyond the limit is named, and read when there is room": {
			request: Request{MaxStreams: 1},
			after: func(m *model) {
				m.create("second")
				m.write("second", "waited")
				settle()
				m.write("web", "followed")
				settle()
				m.remove("web")
			},
			lines: []string{"followed", "waited"}, notes: []string{"not following shop/second/app in cluster m1: the limit of 1", "reading again from shop/second/app"},
		},
		"a silent log holds up no other": {
			before: func(m *model) {
				m.create("silent")
				m.write("silent", "late")
				time.Sleep(time.Second)
				m.write("web", "on time")
				answers := time.After(10 * time.Second)
				wait := sync.OnceFunc(func() { <-answers })
				m.answer = func(_ context.Context, source Source, _ corev1.PodLogOptions) (io.ReadCloser, error) {
					if source.Pod == "silent" {
						wait()
					}
					return nil, nil
				}
			},
			lines: []string{"on time", "late"}, notes: []string{"earlier lines will come out of order from shop/silent/app"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newModel("web")
				if test.before != nil {
					test.before(m)
				}
				out := m.follow(t, test.request)
				if settle(); test.after != nil {
					test.after(m)
				}
				settle()
				out.wantLines(t, test.lines...)
				out.wantNotes(t, test.notes...)
			})
		})
	}
}

func TestLiveLinesAreMergedWithinTheWindowWhateverTheClocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel("a", "b", "ahead")
		out := m.follow(t, Request{})
		settle()
		written := time.Now()
		m.writeAt("ahead", written.Add(time.Hour), "from the future\n")
		m.write("a", "second")
		time.Sleep(window / 2)
		m.writeAt("b", written.Add(-time.Millisecond), "first\n")
		for range 10 {
			time.Sleep(window / 5)
			m.write("b", "busy")
		}
		got := slices.DeleteFunc(out.texts(nil), func(text string) bool { return text == "busy" })
		if want := []string{"first", "second", "from the future"}; !slices.Equal(got, want) {
			t.Errorf("the lines are %q, want %q", got, want)
		}
	})
}

func TestAClockThatIsSetBackNeitherRepeatsNorLosesALine(t *testing.T) {
	for _, back := range []time.Duration{500 * time.Millisecond, 3 * time.Second, 80 * time.Second} {
		for _, count := range []int{3, 200, 1000} {
			synctest.Test(t, func(t *testing.T) {
				m := newModel("web")
				out := m.follow(t, Request{})
				settle()
				var want []string
				for phase, behind := range []time.Duration{0, back, back, back} {
					for _, text := range numbered(fmt.Sprintf("phase %d line ", phase), count) {
						time.Sleep(time.Millisecond)
						m.writeAt("web", time.Now().Add(-behind-time.Duration(phase)), text+"\n")
						want = append(want, text)
					}
					if synctest.Wait(); phase > 0 {
						m.setDown(false)
					}
				}
				settle()
				if got := out.texts(nil); !slices.Equal(got, want) {
					t.Errorf("set back by %s, with %d lines at a time: got %d lines, want %d", back, count, len(got), len(want))
				}
				out.wantNotes(t)
			})
		}
	}
}
