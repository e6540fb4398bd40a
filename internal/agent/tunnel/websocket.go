package tunnel

import (
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

// socket is a WebSocket as a stream of bytes. A WebSocket passes the gateways and proxies that kubectl exec does.
type socket struct {
	*websocket.Conn
	message io.Reader
	// awaiting is since when an answer has been expected and nothing has come, or nil.
	awaiting atomic.Pointer[time.Time]
}

func (s *socket) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 {
		if s.message == nil {
			if _, s.message, err = s.NextReader(); err != nil {
				return 0, err
			}
		}
		if n, err = s.message.Read(p); errors.Is(err, io.EOF) {
			s.message = nil
		} else if err != nil {
			return n, err
		}
	}
	s.awaiting.Store(nil)
	return n, nil
}

func (s *socket) Write(p []byte) (int, error) {
	if err := s.WriteMessage(websocket.BinaryMessage, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (s *socket) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}
