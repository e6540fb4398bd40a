//go:build unix

package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/fleet"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const terminalWidth = 60

// terminal is a pty, and all that has been written to it.
type terminal struct {
	tty    *os.File
	closed chan struct{}
	mu     sync.Mutex
	got    []byte
}

func newTerminal(t *testing.T) *terminal {
	t.Helper()
	master, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = tty.Close(), master.Close() })
	if err := pty.Setsize(master, &pty.Winsize{Cols: terminalWidth, Rows: 24}); err != nil {
		t.Fatal(err)
	}
	term := &terminal{tty: tty, closed: make(chan struct{})}
	go func() {
		defer close(term.closed)
		_, _ = io.Copy(term, master) // it fails once tty is closed
	}()
	return term
}

func (term *terminal) Write(p []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	term.got = append(term.got, p...)
	return len(p), nil
}

// screen returns what a person would see.
func (term *terminal) screen() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	var lines []string
	for line := range strings.SplitSeq(string(term.got), "\n") {
		shown := ""
		for over := range strings.SplitSeq(line, "\r") {
			shown = over + shown[min(len(over), len(shown)):]
		}
		lines = append(lines, strings.TrimRight(shown, " "))
	}
	return strings.Join(lines, "\n")
}

func (term *terminal) await(t *testing.T, pattern string) {
	t.Helper()
	shows := func(context.Context) (bool, error) {
		return regexp.MustCompile(pattern).MatchString(term.screen()), nil
	}
	if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, 30*time.Second, true, shows) != nil {
		t.Fatalf("the terminal shows %q, want %s", term.screen(), pattern)
	}
}

// askSlowHost runs a command on a host that answers each query when it is handed a status. wait returns its exit code.
func askSlowHost(ctx context.Context, t *testing.T, out io.Writer, args string) (answers chan<- searchv1alpha1.QueryStatus, wait func() int) {
	t.Helper()
	statuses, code := make(chan searchv1alpha1.QueryStatus), make(chan int, 1)
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		select {
		case status := <-statuses:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(searchv1alpha1.Query{TypeMeta: metav1.TypeMeta{Kind: "Query"}, Status: status})
		case <-req.Context().Done():
		}
	}))
	t.Cleanup(host.Close)
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	root := NewCommand(genericiooptions.IOStreams{In: &bytes.Buffer{}, Out: out, ErrOut: out})
	root.SetArgs(append(strings.Fields(args), "--kubeconfig", kubeconfig, "--server", host.URL))
	go func() { code <- Report(ctx, out, root.ExecuteContext(ctx)) }()
	return statuses, func() int { return <-code }
}

func TestEverySlowCommandShowsProgressUntilItIsInterrupted(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var checks []func()
	for args, what := range map[string]string{
		"search web": "all cached kinds", "images": "pods", "images --workloads": "replicasets.apps", "capacity": "pods",
		"problems": "the list of problems", "problems --watch": "the list of problems", "check": "the checks", "releases": "Helm releases",
		"drift deploy": "the comparison of deploy", "tree deploy/web@m1 -n shop": "what belongs with deploy/web",
		"search -k " + strings.Repeat("界", 40): `(\\u754c){6}\\u75\.\.\.`,
	} {
		term := newTerminal(t)
		_, exit := askSlowHost(ctx, t, term.tty, args)
		checks = append(checks, func() { term.await(t, `^[1-9]s; waiting for `+what+`$`) })
		defer func() {
			interrupt()
			code := exit()
			_ = term.tty.Close()
			if <-term.closed; code != 130 || term.screen() != "" {
				t.Errorf("%s exited with %d and left %q", args, code, term.screen())
			}
		}()
	}
	for _, check := range checks {
		check()
	}
}

func TestProgressCountsPagesAndLeavesWhatAPipeGets(t *testing.T) {
	t.Parallel()
	page := func(cluster, next string) searchv1alpha1.QueryStatus {
		return searchv1alpha1.QueryStatus{Total: 2, Continue: next, Warnings: []string{"m3 is stale"}, Groups: []searchv1alpha1.Group{
			{Count: 7, Key: map[string]searchv1alpha1.Value{"cluster": {Raw: fmt.Appendf(nil, "%q", cluster)}}},
		}}
	}
	pipe, pipeEnd, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	term, args := newTerminal(t), "search -k pods --group-by cluster"
	toPipe, exitOfPipe := askSlowHost(t.Context(), t, pipeEnd, args)
	toPipe <- page("m1", "more")
	toTerminal, exit := askSlowHost(t.Context(), t, term.tty, args)
	toTerminal <- page("m1", "more")
	term.await(t, `^1 of 2 results, [1-9]\d*s; waiting for pods$`)
	toPipe <- page("m2", "")
	toTerminal <- page("m2", "")
	if code := cmp.Or(exit(), exitOfPipe()); code != 0 {
		t.Errorf("exit code %d", code)
	}
	_, _ = term.tty.Close(), pipeEnd.Close()
	<-term.closed
	piped, _ := io.ReadAll(pipe)
	if want := "Warning: m3 is stale\nCLUSTER   COUNT\nm1        7\nm2        7\n"; string(piped) != want || term.screen() != want {
		t.Errorf("the pipe got %q and the terminal shows %q, want %q", piped, term.screen(), want)
	}
}

func TestQueryLineYieldsToLoginsAndMembers(t *testing.T) {
	term := &terminal{}
	p, busy := newProgress(term, &completeness{}), fleet.Loading{Members: 1, Busy: [][2]string{{"eu", "listing"}}}
	expect := func(when string, width int, want string) {
		t.Helper()
		if p.draw(busy, width); !regexp.MustCompile(want).MatchString(term.screen()) {
			t.Errorf("%s: got %q, want %s", when, term.screen(), want)
		}
	}
	p.Asking(report.Pending{What: "pods"})
	p.query.began = time.Now().Add(-time.Hour)
	expect("while logging in", 80, `^$`)
	p.querySent, p.query.began = true, time.Now().Add(time.Hour)
	expect("at first", 80, `^$`)
	p.query.began = time.Now().Add(-time.Hour)
	expect("on a narrow terminal", 3, `^\.\.$`)
	expect("later", 0, `^1h\w+; waiting for pods$`)
	p.Waiting(true)
	p.members.began = p.query.began
	expect("while members load", 80, `^0 of 1 clusters, 0 objects, 1h\w+; waiting for eu \(listing\)$`)
	p.Waiting(false)
	expect("once they have", 80, `^1h\w+; waiting for pods$`)
	p.Waiting(true)
	p.Answered()
	expect("after the answer", 80, `^$`)
}
