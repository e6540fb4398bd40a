package harness

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"
)

// Log is a container's output.
type Log struct {
	mu       sync.Mutex
	lines    []logLine
	previous []logLine
	restarts int
	changed  chan struct{}
}

type logLine struct {
	time time.Time
	text string
}

// Log returns a container's log. It is empty until it is appended to, and ends with the pod.
func (k *Kubelet) Log(namespace, pod, container string) *Log {
	return k.sandbox(namespace, pod).log(container)
}

func (s *sandbox) log(container string) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs[container] == nil {
		s.logs[container] = &Log{changed: make(chan struct{})}
	}
	return s.logs[container]
}

// Append adds lines, which followers get at once.
func (l *Log) Append(lines ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, text := range lines {
		l.lines = append(l.lines, logLine{time.Now(), text})
	}
	l.notify()
}

// Restart makes the lines so far those of the previous container, and ends the streams that follow them.
func (l *Log) Restart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.previous, l.lines = l.lines, nil
	l.restarts++
	l.notify()
}

func (l *Log) notify() {
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *Log) read(previous bool) (lines []logLine, restarts int, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if previous {
		return l.previous, l.restarts, l.changed
	}
	return l.lines, l.restarts, l.changed
}

type logQuery struct {
	follow, previous, timestamps bool
	tail                         int // negative for all
	limitBytes                   int // zero for no limit
	since                        time.Time
}

// parseLogQuery reads parameters that the kube-apiserver has validated.
func parseLogQuery(values url.Values) logQuery {
	q := logQuery{
		follow:     values.Get("follow") == "true",
		previous:   values.Get("previous") == "true",
		timestamps: values.Get("timestamps") == "true",
		tail:       -1,
	}
	if tail, err := strconv.Atoi(values.Get("tailLines")); err == nil {
		q.tail = tail
	}
	q.limitBytes, _ = strconv.Atoi(values.Get("limitBytes"))
	q.since, _ = time.Parse(time.RFC3339, values.Get("sinceTime"))
	if seconds, err := strconv.Atoi(values.Get("sinceSeconds")); err == nil {
		q.since = time.Now().Add(-time.Duration(seconds) * time.Second)
	}
	return q
}

func (s *sandbox) serveLogs(w http.ResponseWriter, r *http.Request) {
	container, query := r.PathValue("container"), parseLogQuery(r.URL.Query())
	log := s.log(container)
	if _, restarts, _ := log.read(true); query.previous && restarts == 0 {
		http.Error(w, `previous terminated container "`+container+`" in pod "`+s.name.Name+`" not found`, http.StatusBadRequest)
		return
	}
	ctx, cancel := s.bound(r.Context())
	defer cancel()
	w.Header().Set("Content-Type", "text/plain")
	_ = log.writeTo(ctx, w, query, func() { _ = http.NewResponseController(w).Flush() })
}

func (l *Log) writeTo(ctx context.Context, w io.Writer, q logQuery, flush func()) error {
	lines, run, changed := l.read(q.previous)
	next, written := 0, 0
	if q.tail >= 0 {
		next = max(0, len(lines)-q.tail)
	}
	for follow := q.follow && !q.previous; ; {
		for ; next < len(lines); next++ {
			if lines[next].time.Before(q.since) {
				continue
			}
			text := lines[next].text + "\n"
			if q.timestamps {
				text = lines[next].time.UTC().Format(time.RFC3339Nano) + " " + text
			}
			if q.limitBytes > 0 && written+len(text) >= q.limitBytes {
				_, err := io.WriteString(w, text[:q.limitBytes-written])
				return err
			}
			if _, err := io.WriteString(w, text); err != nil {
				return err
			}
			written += len(text)
		}
		if !follow {
			return nil
		}
		flush()
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
		var now int
		if lines, now, changed = l.read(false); now != run {
			lines, _, _ = l.read(true)
			follow = false
		}
	}
}
