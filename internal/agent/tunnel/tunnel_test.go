package tunnel

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
)

// pair returns the server's end and the agent's.
func pair(t *testing.T) (server, agent *Tunnel) {
	t.Helper()
	upgraded := make(chan *Tunnel, 1)
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		end, err := Upgrade(w, req, FromAgent)
		if err != nil {
			t.Error(err)
		}
		upgraded <- end
	}))
	t.Cleanup(host.Close)
	agent, err := Dial(t.Context(), &rest.Config{Host: host.URL}, FromAgent, "edge")
	if err != nil {
		t.Fatal(err)
	}
	server = <-upgraded
	t.Cleanup(func() { _, _ = server.Close(), agent.Close() })
	return server, agent
}

func connect(t *testing.T, from, to *Tunnel) (opened, accepted net.Conn) {
	t.Helper()
	opened, err := from.Open(t.Context())
	if err == nil {
		accepted, err = to.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	return opened, accepted
}

func TestAStreamThatNobodyReadsHoldsUpNoOtherAndKeepsLittle(t *testing.T) {
	server, agent := pair(t)
	stalled, flooding := connect(t, server, agent)
	var flooded atomic.Int64
	ended := make(chan error)
	go func() {
		for {
			n, err := flooding.Write(make([]byte, 4096))
			if flooded.Add(int64(n)); err != nil {
				ended <- err
				return
			}
		}
	}()

	reading, writing := connect(t, server, agent)
	sent := bytes.Repeat([]byte("fleet"), 4*maxWindow)
	go func() {
		_, _ = writing.Write(sent)
		_ = writing.Close()
	}()
	if got, err := io.ReadAll(reading); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("read %d of %d bytes: %v", len(got), len(sent), err)
	}
	if n := flooded.Load(); n > maxWindow {
		t.Errorf("the stalled stream has taken %d bytes", n)
	}
	_ = stalled.Close()
	if err := <-ended; !errors.Is(err, errReset) {
		t.Errorf("its writer ended with %v", err)
	}
}

func TestALostTunnelIsNotTheEndOfAReply(t *testing.T) {
	server, agent := pair(t)
	reading, _ := connect(t, server, agent)
	_ = agent.socket.NetConn().Close()
	if _, err := io.ReadAll(reading); !errors.Is(err, ErrLost) || errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestARetiredTunnelFinishesItsRequests(t *testing.T) {
	server, agent := pair(t)
	reading, writing := connect(t, server, agent)
	agent.Retire()
	<-server.Retired()
	_, _ = writing.Write([]byte("done"))
	_ = writing.Close()
	if got, err := io.ReadAll(reading); err != nil || string(got) != "done" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnAgentCannotOpenAStreamToTheServer(t *testing.T) {
	_, agent := pair(t)
	stream, err := agent.Open(t.Context())
	if err == nil {
		_, err = stream.Read(make([]byte, 1))
	}
	if !errors.Is(err, errReset) {
		t.Errorf("got %v", err)
	}
}
