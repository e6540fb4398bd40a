package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/printers"

	"fleetlens.io/fleetlens/internal/fleet"
)

const (
	// quietWait is how long a wait goes unremarked, and redrawInterval how often its line changes after that.
	quietWait      = 500 * time.Millisecond
	redrawInterval = 100 * time.Millisecond
)

// Waiting erases the status line when the wait ends, which is before a command prints the answer.
func (p *progress) Waiting(waiting bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = waiting
	if !waiting {
		p.erase()
		p.waitEnded = time.Now()
	} else if time.Since(p.waitEnded) > quietWait { // or else the wait to connect goes on as one for lists
		p.waitBegan = time.Now()
	}
}

// erase uses spaces, which every terminal understands.
func (p *progress) erase() {
	if p.drawn > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.drawn, "")
		p.drawn = 0
	}
}

// show keeps a line on the terminal, if there is one, for as long as requests wait for members.
func (p *progress) show(read func() fleet.Loading) (stop func()) {
	file, isFile := p.out.(*os.File)
	if !isFile || !printers.IsTerminal(file) {
		return func() {}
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

func (p *progress) draw(now fleet.Loading, width int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if waited := time.Since(p.waitBegan); p.waiting && waited >= quietWait && len(now.Busy) > 0 {
		line := statusLine(now, waited, width)
		fmt.Fprintf(p.out, "\r%-*s\r", p.drawn, line) // what a credential plugin prints then starts at the margin
		p.drawn = len(line)
	}
}

// statusLine is ASCII, and narrower than the terminal, so that it never wraps.
func statusLine(now fleet.Loading, waited time.Duration, width int) string {
	var busy []string
	for _, b := range now.Busy {
		busy = append(busy, fmt.Sprintf("%s (%s)", b[0], b[1]))
	}
	line := fmt.Sprintf("%d of %d clusters, %d objects, %s; waiting for %s",
		now.Members-len(now.Busy), now.Members, now.Objects, waited.Truncate(time.Second), strings.Join(busy, ", "))
	if width < 10 {
		width = 80
	}
	if len(line) >= width {
		return line[:width-4] + "..."
	}
	return line
}
