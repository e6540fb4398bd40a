package tunnel

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/libp2p/go-yamux/v5"
)

// ErrLost is the error of a stream whose tunnel has ended under it.
var ErrLost = errors.New("the agent's tunnel was lost")

var errReset = fmt.Errorf("the other end of the tunnel broke the request off, as it does beyond %d open ones", MaxStreams)

// stream has the errors and the Close that net/http expects of a connection.
type stream struct{ *yamux.Stream }

func (s stream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	return n, plainError(err)
}

func (s stream) Write(p []byte) (int, error) {
	n, err := s.Stream.Write(p)
	return n, plainError(err)
}

// plainError wraps nothing. The end of a tunnel wraps io.EOF, which a reader would take for the end of a whole reply.
func plainError(err error) error {
	switch err { //nolint:errorlint // only the stream's own end and deadline
	case nil, io.EOF:
		return err
	case yamux.ErrTimeout:
		return os.ErrDeadlineExceeded
	}
	if reset, ok := errors.AsType[*yamux.StreamError](err); ok && reset.Remote {
		return errReset
	}
	return ErrLost
}

// Close lets the other side read all that was written, and then makes its writes fail. Without the reset, a writer
// that has filled the stream's window would wait for ever.
func (s stream) Close() error {
	_ = s.CloseWrite() // it fails for a stream that has ended already
	return s.Reset()
}

// Splice copies each stream to the other, and closes both when either ends.
func Splice(a, b net.Conn) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(a, b) // the HTTP inside shows its reader whether all came
		_ = a.Close()
	}()
	_, _ = io.Copy(b, a)
	_ = b.Close()
	<-done
}
