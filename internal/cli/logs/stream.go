package logs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// maxLineBytes is where a line is truncated.
	maxLineBytes = 256 << 10
	// maxSilence is how long a request may take to be answered, and a log that is not followed may stall.
	maxSilence = 15 * time.Second
)

var (
	errSilent = fmt.Errorf("no answer for %s", maxSilence)
	// errUnfinished comes with a last line that has no newline. The container may have written it so. But a
	// kube-apiserver that loses the kubelet also ends its reply as if all were well, wherever it had got to.
	errUnfinished = errors.New("the log ends in the middle of a line")
)

// kubeletError is what a kubelet says in place of a log. It has sent the status 200 before it opens the file, so its
// error comes as a last line, with neither a time nor a newline.
type kubeletError string

func (e kubeletError) Error() string { return "the kubelet says: " + string(e) }

// stream is one reply of a kubelet, as lines.
type stream struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	body   io.ReadCloser
	lines  *bufio.Reader
	// watchdog ends a request that is silent. It runs only while the stream waits for the network.
	watchdog *time.Timer
	options  corev1.PodLogOptions
	// last is the time of the line before, which a line without one of its own takes.
	last time.Time
}

func openStream(ctx context.Context, api fleetAPI, source Source, options corev1.PodLogOptions) (_ *stream, err error) {
	s := &stream{options: options}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.watchdog = time.AfterFunc(maxSilence, func() { s.cancel(errSilent) })
	defer s.watchdog.Stop()
	if s.body, err = api.openLog(s.ctx, source, options); err != nil {
		defer s.cancel(nil)
		return nil, s.explain(err)
	}
	s.lines = bufio.NewReader(s)
	return s, nil
}

func (s *stream) close() {
	s.cancel(nil)
	s.body.Close()
}

func (s *stream) explain(err error) error {
	if err != nil && s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return err
}

func (s *stream) Read(into []byte) (int, error) {
	if !s.options.Follow {
		s.watchdog.Reset(maxSilence)
		defer s.watchdog.Stop()
	}
	n, err := s.body.Read(into)
	return n, s.explain(err)
}

// next returns a line, or io.EOF after the last. Only errUnfinished comes with a line.
func (s *stream) next() (Line, error) {
	raw, truncated, err := s.readLine()
	if err != nil && (!errors.Is(err, io.EOF) || len(raw) == 0) {
		return Line{}, err
	}
	prefix, text, hasText := bytes.Cut(raw, []byte(" "))
	at, timeErr := time.Parse(time.RFC3339Nano, string(prefix[:min(len(prefix), 64)]))
	switch {
	case timeErr == nil && (hasText || err == nil):
		s.last = at.UTC()
	case err == nil:
		text = raw
	case raw[0] >= '0' && raw[0] <= '9': // it was cut within the time
		return Line{}, io.ErrUnexpectedEOF
	default:
		return Line{}, kubeletError(raw[:min(len(raw), 500)])
	}
	if err != nil {
		err = errUnfinished
	}
	// A container with a terminal ends each line with a carriage return too.
	return Line{Time: s.last, Text: string(bytes.TrimSuffix(text, []byte("\r"))), Truncated: truncated}, err
}

// readLine returns up to maxLineBytes of a line, without its newline, and passes over the rest.
func (s *stream) readLine() (line []byte, truncated bool, err error) {
	for {
		part, err := s.lines.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		isWhole := !errors.Is(err, bufio.ErrBufferFull)
		if isWhole && line == nil {
			return part, false, err
		}
		room := maxLineBytes - len(line)
		line, truncated = append(line, part[:min(len(part), room)]...), truncated || len(part) > room
		if isWhole {
			return line, truncated, err
		}
	}
}
