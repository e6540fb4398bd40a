package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/printers"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
)

const (
	// quietWait is how long a wait for members goes unremarked, and quietQuery one for an answer.
	quietWait, quietQuery = 500 * time.Millisecond, time.Second
	// redrawInterval is how often the line changes after that.
	redrawInterval = 100 * time.Millisecond
)

// stopwatch times a wait. Waits that follow each other closely count as one: that to connect and that for lists, or a
// command's several queries.
type stopwatch struct {
	on           bool
	began, ended time.Time
}

func (s *stopwatch) set(on bool) {
	if !on {
		s.ended = time.Now()
	} else if !s.on && time.Since(s.ended) > quietWait {
		s.began = time.Now()
	}
	s.on = on
}

// Waiting erases the status line when the wait for members ends, which is before a command prints the answer.
func (p *progress) Waiting(waiting bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.members.set(waiting); !waiting {
		p.erase()
	}
}

// Asking notes a query that is about to be sent.
func (p *progress) Asking(pending report.Pending) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.query.set(true)
	p.pending, p.querySent = pending, false
}

// Answered erases the status line, which stays away until the next query. A query that was interrupted may leave
// a local server waiting for members a little longer.
func (p *progress) Answered() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.query.set(false)
	p.members.set(false)
	p.erase()
}

// afterLogin wraps the transport of queries. client-go calls it once the credential plugin has ended, whose prompt the
// status line must not overwrite.
func (p *progress) afterLogin(next http.RoundTripper) http.RoundTripper {
	return member.RoundTripper(func(req *http.Request) (*http.Response, error) {
		p.mu.Lock()
		p.querySent = true
		p.mu.Unlock()
		return next.RoundTrip(req)
	})
}

// erase uses spaces, which every terminal understands.
func (p *progress) erase() {
	if p.drawn > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.drawn, "")
		p.drawn = 0
	}
}

// show keeps a line on the terminal, if there is one, for as long as requests wait for members or a query for its
// answer. read is nil where the fleet is not in this process.
func (p *progress) show(read func() fleet.Loading) (stop func()) {
	file, isFile := p.out.(*os.File)
	if !isFile || !printers.IsTerminal(file) {
		return func() {}
	}
	if read == nil {
		read = func() fleet.Loading { return fleet.Loading{} }
	}
	ticker, stopped := time.NewTicker(redrawInterval), make(chan struct{})
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
				width, _, _ := term.GetSize(int(file.Fd()))
				p.draw(read(), width)
			}
		}
	}()
	return func() { close(stopped); p.Waiting(false) }
}

// draw prefers the members to the query, since they are why it is slow.
func (p *progress) draw(now fleet.Loading, width int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var line string
	switch forMembers, forAnswer := time.Since(p.members.began), time.Since(p.query.began); {
	case p.members.on && forMembers >= quietWait && len(now.Busy) > 0:
		line = membersLine(now, forMembers)
	case p.query.on && forAnswer >= quietQuery && p.querySent:
		line = queryLine(p.pending, forAnswer)
	default:
		return
	}
	room := cmp.Or(width, 80) - 1 // some terminals wrap as soon as the last column is written
	if len(line) > room {
		line = (line[:max(room-3, 0)] + "...")[:room]
	}
	fmt.Fprintf(p.out, "\r%-*s\r", min(p.drawn, room), line) // what a credential plugin prints then starts at the margin
	p.drawn = len(line)
}

// membersLine is ASCII, as members' names are, so its length is its width.
func membersLine(now fleet.Loading, waited time.Duration) string {
	var busy []string
	for _, b := range now.Busy {
		busy = append(busy, fmt.Sprintf("%s (%s)", b[0], b[1]))
	}
	return fmt.Sprintf("%d of %d clusters, %d objects, %s; waiting for %s",
		now.Members-len(now.Busy), now.Members, now.Objects, waited.Truncate(time.Second), strings.Join(busy, ", "))
}

// queryLine is ASCII too, whatever kinds the user has typed.
func queryLine(pending report.Pending, waited time.Duration) string {
	line := fmt.Sprintf("%s; waiting for %s", waited.Truncate(time.Second), strings.Trim(strconv.QuoteToASCII(pending.What), `"`))
	if pending.Total > 0 {
		return fmt.Sprintf("%d of %d results, %s", pending.Received, pending.Total, line)
	}
	return line
}
