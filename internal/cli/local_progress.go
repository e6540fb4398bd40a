package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/printers"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/source/kubeconfig"
)

// progress prints a line for each change to a local server's contexts and members, and a status line while it, or
// a query to any fleet, waits.
type progress struct {
	*completeness
	mu  sync.Mutex
	out io.Writer
	// said has the lines that the last reading of the kubeconfig gave.
	said []string
	// broken has the contexts that it skipped as broken, each with the cause.
	broken atomic.Pointer[map[string]string]
	// lacksAPIs is set once a client has discovered the fleet without some member.
	lacksAPIs atomic.Bool

	members, query stopwatch
	// pending is the latest query, and querySent is set once that has got past the credential plugin.
	pending   report.Pending
	querySent bool
	// drawn is the length of the status line that is on the terminal.
	drawn int
}

func newProgress(out io.Writer, c *completeness) *progress {
	return &progress{out: out, completeness: c}
}

// holdBack keeps all lines until release is called.
func (p *progress) holdBack() (release func()) {
	out, held := p.out, &bytes.Buffer{}
	p.out = held
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		_, _ = held.WriteTo(out)
	}
}

// say escapes its line, which may quote a cluster.
func (p *progress) say(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintln(p.out, printers.EscapeTerminal(fmt.Sprintf(format, args...)))
}

func (p *progress) Problem(err error) { p.say("warning: %v", err) }

func (p *progress) PartialDiscovery() { p.lacksAPIs.Store(true) }

func (p *progress) Read(reading *kubeconfig.Reading) {
	lines, broken := slices.Clone(reading.Notes), map[string]string{}
	for _, c := range reading.Contexts {
		switch {
		case c.SameAs != "":
			lines = append(lines, fmt.Sprintf("context %q is part of cluster %s: %s", c.Name, c.SameAs, c.Skipped))
		case c.Skipped != "":
			lines = append(lines, fmt.Sprintf("context %q is skipped: %s", c.Name, c.Skipped))
		case c.Member.Name != c.Name:
			lines = append(lines, fmt.Sprintf("context %q is cluster %s", c.Name, c.Member.Name))
		}
		if c.Broken {
			broken[c.Name] = c.Skipped
			p.Partial()
		}
	}
	p.broken.Store(&broken)
	for _, line := range lines {
		if !slices.Contains(p.said, line) {
			p.say("%s", line)
		}
	}
	p.said = lines
}

// follow prints the members' states until ctx ends.
func (p *progress) follow(ctx context.Context, members func() []*member.Member) {
	var before map[*member.Member]string
	wait.Until(func() {
		now := map[*member.Member]string{}
		for _, m := range members() {
			health, state := m.Health(), "connecting"
			switch {
			case health.Ready():
				now[m], state = "Ready", "ready, Kubernetes "+health.Version.GitVersion
			case health.Connecting():
				now[m] = health.Problem.Reason
			default: // by its reason, since the message may differ with each attempt
				now[m], state = health.Problem.Reason, "not ready: "+health.Problem.Message
			}
			if now[m] != before[m] {
				p.say("cluster %s is %s", m.Name, state)
			}
		}
		for m := range before {
			if member.Find(members(), m.Name) == nil {
				p.say("cluster %s has left", m.Name)
			}
		}
		before = now
	}, 100*time.Millisecond, ctx.Done())
}
