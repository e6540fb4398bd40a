package logs

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// noteInterval is how long notes are gathered, so that a fault of a whole cluster is one note and not one for each container.
const noteInterval = time.Second

// Note is something that is said about the logs and is no part of them. Like a line, it may quote control characters.
type Note struct {
	// Text is a whole statement, or one that the names of Containers complete.
	Text string
	// Containers are all in one cluster.
	Containers []Source
	// Clusters are those that a note without containers is about, if it is known.
	Clusters []string
	Cause    string
	// Missing is set if the logs are, or may be, incomplete for this reason.
	Missing bool
	// IsAboutTypo is set if no cluster has a namespace that was asked for. The logs are complete all the same.
	IsAboutTypo bool
}

// IsWarning reports whether the note is a reason to doubt the logs, and not only news.
func (n Note) IsWarning() bool { return n.Missing || n.IsAboutTypo }

func (n Note) String() string {
	text := n.Text
	if len(n.Containers) > 0 {
		var names []string
		for _, c := range n.Containers {
			names = append(names, c.Namespace+"/"+c.Pod+"/"+c.Container)
		}
		text += fmt.Sprintf(" %s in cluster %s", some(names), n.Containers[0].Cluster)
	}
	if n.Cause != "" {
		text += ": " + n.Cause
	}
	return text
}

// isLike reports whether two notes say the same of their containers. A cause often quotes the names, which do not count.
func (n Note) isLike(other Note) bool {
	if len(n.Containers) == 0 || len(other.Containers) == 0 || n.Text != other.Text || n.Containers[0].Cluster != other.Containers[0].Cluster {
		return false
	}
	a, b := n.Containers[0], other.Containers[0]
	return n.Cause == other.Cause ||
		strings.NewReplacer(a.Pod, "", a.Container, "").Replace(n.Cause) == strings.NewReplacer(b.Pod, "", b.Container, "").Replace(other.Cause)
}

// notes gathers notes from any goroutine, and hands them on one at a time.
type notes struct {
	out     Output
	mu      sync.Mutex
	pending []Note
	said    map[string]bool
}

func (n *notes) add(note Note) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.IndexFunc(n.pending, note.isLike); i < 0 {
		n.pending = append(n.pending, note)
	} else if !slices.Contains(n.pending[i].Containers, note.Containers[0]) {
		n.pending[i].Containers = append(n.pending[i].Containers, note.Containers...)
	}
}

// once adds a note unless one has been added under its key before.
func (n *notes) once(key string, note Note) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.said[key] {
		n.said[key], n.pending = true, append(n.pending, note)
	}
}

func (n *notes) flush() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, note := range n.pending {
		slices.SortFunc(note.Containers, compareSources)
		n.out.Note(note)
	}
	n.pending = nil
}

// start flushes at intervals, and a last time when stop is called.
func (n *notes) start() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(noteInterval); ; n.flush() {
			select {
			case <-tick:
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
		n.flush()
	}
}

// some names the first of a list, and counts the rest.
func some(names []string) string {
	const most = 20
	if more := len(names) - most; more > 0 {
		return strings.Join(names[:most], ", ") + fmt.Sprintf(" and %d more", more)
	}
	return strings.Join(names, ", ")
}
