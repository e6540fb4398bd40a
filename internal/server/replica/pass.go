package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"fleetlens.io/fleetlens/internal/member"
)

// A follower opens a connection to the leader with the magic, a purpose and a token, and the leader agrees with the
// magic. Only then do the client's bytes follow, so a connection that is refused can be tried elsewhere. TLS runs
// from the client to the leader, which is why a greeting needs no credential: it gains its sender nothing.
const (
	greetingMagic = "\x00fleetlens/1"
	// greetingPass passes a client's connection, under a token that only the follower knows.
	greetingPass = 'P'
	// greetingDrain asks the leader to wind up the connection with the token.
	greetingDrain = 'D'
	tokenLength   = 26
)

type greeting struct {
	purpose byte
	token   string
}

func newToken() string { return rand.Text()[:tokenLength] }

// within runs an exchange that is interrupted if ctx ends. After an error the connection is of no use.
func within(ctx context.Context, c net.Conn, exchange func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	if err := exchange(); stop() {
		return err
	}
	return context.Cause(ctx)
}

// readOpening returns the first byte of a client's connection, or the greeting of a follower's.
func readOpening(ctx context.Context, c net.Conn) (first []byte, g greeting, err error) {
	opening := make([]byte, len(greetingMagic)+1+tokenLength)
	err = within(ctx, c, func() error {
		if _, err := io.ReadFull(c, opening[:1]); err != nil || opening[0] != greetingMagic[0] {
			return err
		}
		if _, err := io.ReadFull(c, opening[1:]); err != nil {
			return err
		}
		rest, found := strings.CutPrefix(string(opening), greetingMagic)
		if !found || rest[0] != greetingPass && rest[0] != greetingDrain {
			return errors.New("it is neither a client's nor a replica's")
		}
		g = greeting{rest[0], rest[1:]}
		return nil
	})
	return opening[:1], g, err
}

// dial returns a connection to the holder's listener of this one's name, once that has agreed to the greeting.
func (l *listener) dial(ctx context.Context, v *view, purpose byte, token string) (net.Conn, error) {
	address := v.addresses[l.name]
	if address == "" {
		return nil, fmt.Errorf("the Lease has no address for %q", l.name)
	}
	leader, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	err = within(ctx, leader, func() error {
		if _, err := io.WriteString(leader, greetingMagic+string(purpose)+token); err != nil {
			return err
		}
		answer := make([]byte, len(greetingMagic))
		if _, err := io.ReadFull(leader, answer); err != nil || string(answer) != greetingMagic {
			return fmt.Errorf("%s does not answer as the leader", address)
		}
		return nil
	})
	if err != nil {
		_ = leader.Close()
		return nil, err
	}
	l.replica.reached.Store(v.holder)
	return leader, nil
}

// pass carries a connection to the holder, and returns when it has ended. After an error, nothing has been sent.
// holding bounds only the wait for the holder's consent.
func (l *listener) pass(holding context.Context, client net.Conn, first []byte, v *view) error {
	r, token := l.replica, newToken()
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(holding))
	defer cancel(nil)
	// A holder that has been replaced against its will may be frozen, and would never close the connection.
	go func() {
		r.await(ctx, func() bool { now := r.view.Load(); return now.holder != v.holder && now.releasedBy != v.holder })
		cancel(errors.New("the leader has been replaced"))
	}()
	stop := context.AfterFunc(holding, func() { cancel(holding.Err()) })
	leader, err := l.dial(ctx, v, greetingPass, token)
	if stop(); err != nil {
		return err
	}
	defer leader.Close()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), leader.Close() })()
	// Only the leader can tell the client, inside TLS, to take its next requests elsewhere.
	defer context.AfterFunc(r.leaving, func() {
		for ctx.Err() == nil {
			if c, err := l.dial(ctx, v, greetingDrain, token); err == nil {
				_ = c.Close()
				return
			}
			member.Pause(ctx, time.Second, nil)
		}
	})()
	r.passing.Add(1)
	defer r.passing.Add(-1)
	if _, err := leader.Write(first); err == nil {
		splice(client, leader)
	}
	return nil
}

// splice copies both ways until the leader has said all.
func splice(client, leader net.Conn) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(leader, client)
		_ = leader.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, client)
	}()
	_, _ = io.Copy(client, leader)
	// To close while the client is still sending would reset the connection, and lose the end of the reply.
	if half, ok := client.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		select {
		case <-sent:
		case <-time.After(quietTime):
		}
	}
}
