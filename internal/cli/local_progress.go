package cli

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/printers"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/source/kubeconfig"
)

// progress prints a line for each change to a local server's contexts and members.
type progress struct {
	mu  sync.Mutex
	out io.Writer
	// contexts has the last that was said of each context.
	contexts map[string]string
}

func (p *progress) silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.out = io.Discard
}

// say escapes its line, which may quote a cluster.
func (p *progress) say(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintln(p.out, printers.EscapeTerminal(fmt.Sprintf(format, args...)))
}

func (p *progress) Problem(err error) { p.say("warning: %v", err) }

func (p *progress) Contexts(contexts []kubeconfig.Context) {
	said := map[string]string{}
	for _, c := range contexts {
		switch {
		case c.Skipped != "":
			said[c.Name] = "is skipped: " + c.Skipped
		case c.Member.Name != c.Name:
			said[c.Name] = "is cluster " + c.Member.Name
		}
		if line := said[c.Name]; line != "" && line != p.contexts[c.Name] {
			p.say("context %q %s", c.Name, line)
		}
	}
	p.contexts = said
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
