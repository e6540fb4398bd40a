package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestLogsThatAreCutAreStillMergedExactly(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			names, random := numbered("web-", 1+int(seed)), rand.New(rand.NewPCG(seed, 1))
			m, want := newModel(names...), numbered("line ", 400)
			for _, text := range want {
				time.Sleep(time.Duration(1 + random.IntN(1e8)))
				m.write(names[random.IntN(len(names))], text)
			}
			cut, served := cutAtRandom(seed), &sync.Map{}
			m.cutAt = func(line string) (int, error) { // a log that fails thrice without a new line is given up
				if _, isRepeat := served.LoadOrStore(line, true); isRepeat || !strings.HasSuffix(line, "0\n") {
					return 0, nil
				}
				return cut(line)
			}
			out := &record{}
			if err := collect(t.Context(), m, Request{MaxStreams: 3}, out); err != nil {
				t.Fatal(err)
			}
			out.wantLines(t, want...)
			out.wantNotes(t)
		})
	}
}

func TestRepliesOfAKubelet(t *testing.T) {
	const at = "2026-03-01T14:05:00.000000000+01:00 "
	long := strings.Repeat("x", maxLineBytes)
	for name, test := range map[string]struct {
		body         string
		request      Request
		lines, notes []string
	}{
		"no last newline":  {body: at + "a\n" + at + "b", lines: []string{"a", "b"}},
		"empty and CRLF":   {body: at + "\n" + at + "a\r\n", lines: []string{"", "a"}},
		"no times":         {body: "a b\nc\n", lines: []string{"a b", "c"}},
		"grep":             {body: at + "a 2026\n" + at + "b\n", request: Request{Grep: regexp.MustCompile("^a|2026-")}, lines: []string{"a 2026"}},
		"a very long line": {body: at + long + "\n" + at + "b\n", lines: []string{long[len(at):], "b"}, notes: []string{"truncated at 256 KiB in shop/web/app"}},
		"since, within a second": {
			body: at + "a\n2026-03-01T13:05:00.6Z b\n", request: Request{Since: time.Date(2026, 3, 1, 13, 5, 0, 5e8, time.UTC)}, lines: []string{"b"},
		},
		"an error in place of the log": {
			body:  "unable to retrieve container logs for containerd://1",
			notes: []string{"cannot read shop/web/app in cluster m1: the kubelet says: unable to retrieve"},
		},
		"an error after some lines": {body: at + "a\nfailed to read log file", lines: []string{"a"}, notes: []string{"lines are missing from shop/web/app"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m, out := newModel("web", "empty"), &record{}
				m.answer = func(_ context.Context, source Source, options corev1.PodLogOptions) (io.ReadCloser, error) {
					if source.Pod != "web" || options.Previous {
						return nil, nil
					}
					return io.NopCloser(strings.NewReader(test.body)), nil
				}
				if err := collect(t.Context(), m, test.request, out); err != nil {
					t.Fatal(err)
				}
				out.wantLines(t, test.lines...)
				out.wantNotes(t, test.notes...)
			})
		})
	}
}

func TestARequestThatNothingCanMeetFails(t *testing.T) {
	refuse := func(_ context.Context, source Source, _ corev1.PodLogOptions) (io.ReadCloser, error) {
		return nil, apierrors.NewForbidden(corev1.Resource("pods"), source.Pod, io.EOF)
	}
	hang := func(ctx context.Context, _ Source, _ corev1.PodLogOptions) (io.ReadCloser, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	for _, test := range []struct {
		request Request
		answer  func(context.Context, Source, corev1.PodLogOptions) (io.ReadCloser, error)
		want    string
		notes   []string
	}{
		{Request{Containers: []string{"ap"}}, nil, `no pod has a container "ap": they have app`, nil},
		{Request{Previous: true}, nil, "none of the containers has restarted", nil},
		{Request{}, hang, "no log could be read: no answer for 15s", []string{"waiting for 1 of 1 logs, from m1", "cannot read shop/web-0/app in cluster m1"}},
		{Request{Follow: true}, refuse, "is forbidden", []string{"shop/web-0/app"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			m, out := newModel("web-0"), &record{}
			m.answer = test.answer
			if err := collect(t.Context(), m, test.request, out); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("the error is %v, want %q", err, test.want)
			}
			out.wantNotes(t, test.notes...)
		})
	}
}

func TestMoreContainersThanARequestAllowsAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for most, want := range map[int]error{2: ErrTooMany, 3: nil} {
			if err := collect(t.Context(), newModel(numbered("web-", 3)...), Request{MaxContainers: most}, &record{}); !errors.Is(err, want) {
				t.Errorf("got %v for at most %d, want %v", err, most, want)
			}
		}
	})
}

func TestABacklogBeyondMemoryGoesThroughAFileThatIsRemoved(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	b, out := &backlog{room: 2 * blockBytes}, &record{}
	queues := []*queue{b.newQueue(Source{Pod: "a"}), b.newQueue(Source{Pod: "b"})}
	var want []Line
	for i, text := range numbered("line ", 20_000) {
		q := queues[i/3%2]
		want = append(want, Line{Time: time.Unix(int64(i), 7).UTC(), Source: q.source, Text: text, Truncated: i%5 == 0})
		b.add(q, want[i])
	}
	if err := b.merge(t.Context(), out); err != nil || b.size == 0 || !slices.Equal(out.lines, want) {
		t.Errorf("the merge gave %d lines, with %d bytes in the file and the error %v", len(out.lines), b.size, err)
	}
	b.close()
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
}

func TestOneFaultOfManyContainersIsOneNote(t *testing.T) {
	out := &record{}
	n := &notes{out: out}
	for _, pod := range []string{"web-1", "web-0", "other"} {
		cause := fmt.Sprintf("pods %q is forbidden", pod)
		if pod == "other" {
			cause = "its node is down"
		}
		n.add(Note{Text: "cannot read", Containers: []Source{{"m1", "shop", pod, "app"}}, Cause: cause})
	}
	n.flush()
	out.wantNotes(t, "cannot read shop/web-0/app, shop/web-1/app in cluster m1: pods", "shop/other/app in cluster m1: its node is down")
}

func TestControlCharactersStayText(t *testing.T) {
	line := Line{Time: time.Unix(0, 5).UTC(), Source: Source{"m1", "shop", "web\n", "app"}, Text: "<\x1b[2J\u009b\u202e\xff", Truncated: true}
	for want, printer := range map[string]*Printer{
		`1970-01-01T00:00:00.000000005Z m1 shop/web\n app <\x1b[2J\u009b\u202e` + "\ufffd [truncated]": {Timestamps: true, Namespaces: true},
		`{"time":"1970-01-01T00:00:00.000000005Z","cluster":"m1","namespace":"shop","pod":"web\n","container":"app",` +
			`"message":"<\u001b[2J\u009b\u202e\ufffd","truncated":true}`: {JSON: true},
	} {
		var got strings.Builder
		printer.Out, printer.Notes = &got, &got
		if err := printer.Lines([]Line{line}); err != nil {
			t.Fatal(err)
		}
		printer.Note(Note{Text: "cannot read", Cause: "\r", Missing: true})
		if want += "\nWarning: cannot read: \\r\n"; got.String() != want {
			t.Errorf("it printed\n%s want\n%s", &got, want)
		}
	}
}

func TestSubjectsAreSpelledAsForKubectl(t *testing.T) {
	for text, want := range map[string]string{
		"web-0": "pods web-0 ", "deploy/web@m1": "deployments.apps web m1", "Deployment.v1.apps/web": "deployments.apps web ",
		"statefulsets/db": "statefulsets.apps db ", "cj/a.b": "cronjobs.batch a.b ", "service/web": "services web ",
		"cm/web": "with -l", "services.serving.knative.dev/web": "with -l", "deploy/": "name an object", "web@": "name an object", "po/a,b": "name an object",
	} {
		subject, cluster, err := ParseSubject(text)
		if got := subject.Resource + " " + subject.Name + " " + cluster; got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gives %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestEachKindsSelectorIsRead(t *testing.T) {
	for _, test := range [][3]string{
		{services, `{"app": "web", "fleetlens.io/cluster": "m1"}`, "app=web"},
		{services, `null`, ""},
		{jobs, `{"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "NotIn", "values": ["d"]}]}`, "a=b,c notin (d)"},
	} {
		if got, err := (Subject{Resource: test[0]}).selectorOf([]byte(`{"spec": {"selector": ` + test[1] + `}}`)); got != test[2] || err != nil {
			t.Errorf("%s gives %q and %v, want %q", test[1], got, err, test[2])
		}
	}
}
