// Package agent runs in a member. It opens a tunnel to the server through the host's kube-apiserver, and passes what
// comes through it to the member's own API server, within limits that the member sets.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/agent/tunnel"
	"fleetlens.io/fleetlens/internal/member"
)

const (
	// maxRedialDelay is the longest pause between attempts to connect, before up to half as much is added at random.
	maxRedialDelay = 8 * time.Second
	// steadyAfter is how long a tunnel must have lasted for the next to be opened after the shortest pause.
	steadyAfter   = 10 * time.Second
	renewInterval = time.Minute
	// CannotConnect is the message of the log's lines that say why there is no tunnel.
	CannotConnect = "There is no tunnel to the host"
)

// agent is one process's work for its member.
type agent struct {
	member     string
	credential *credential
	forward    http.Handler
	// current is the latest tunnel, or nil.
	current atomic.Pointer[tunnel.Tunnel]
}

// run keeps a tunnel open and the token fresh until ctx ends, and returns when its tunnels have ended.
func (a *agent) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { a.keepRenewing(ctx) })
	retry := member.NewRetry(ctx, maxRedialDelay, CannotConnect)
	for ctx.Err() == nil {
		t, err := a.dial(ctx)
		if err != nil {
			retry.Pause(err)
			continue
		}
		klog.FromContext(ctx).Info("Opened a tunnel to the host")
		a.current.Store(t)
		running.Go(func() { a.serve(ctx, t) })
		opened := time.Now()
		select {
		case <-ctx.Done():
			t.Retire()
		case <-t.Retired():
			if time.Since(opened) > steadyAfter {
				retry.Reset()
			}
			retry.Pause(errors.New("the last one was cut, or the server asked for another"))
		}
	}
}

func (a *agent) dial(ctx context.Context) (*tunnel.Tunnel, error) {
	secret, err := a.credential.read(ctx)
	if err != nil {
		return nil, err
	}
	config, claims, err := a.credential.hostConfig(secret)
	if err != nil {
		return nil, err
	}
	t, err := tunnel.Dial(ctx, config, tunnel.FromAgent, a.member)
	switch {
	case apierrors.IsUnauthorized(err) && !claims.Expires.IsZero() && time.Now().After(claims.Expires):
		return nil, fmt.Errorf("its token for the host expired at %s, so join again: %w", claims.Expires.UTC().Format(time.RFC3339), err)
	case apierrors.IsUnauthorized(err):
		return nil, fmt.Errorf("the host rejects its token, as it does after unjoin, or behind a gateway with its own logins: %w", err)
	}
	return t, err
}

// serve answers a tunnel's requests until it ends. They outlast ctx, as the tunnel does for a moment.
func (a *agent) serve(ctx context.Context, t *tunnel.Tunnel) {
	server := &http.Server{
		Handler: a.forward, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 30 * time.Second, ErrorLog: log.New(io.Discard, "", 0),
		BaseContext: func(net.Listener) context.Context { return context.WithoutCancel(ctx) },
	}
	_ = server.Serve(t) // it returns when the tunnel ends
}

// keepRenewing needs only the host's kube-apiserver, so it goes on while the server is down.
func (a *agent) keepRenewing(ctx context.Context) {
	retry := member.NewRetry(ctx, renewInterval, "Cannot renew the token for the host")
	for ctx.Err() == nil {
		if err := a.credential.renew(ctx, time.Now()); err != nil {
			retry.Pause(err)
		} else {
			retry.Reset()
			member.Pause(ctx, wait.Jitter(renewInterval, 0.2), nil)
		}
	}
}

// ready fails without a tunnel, so that a rolling update to settings that do not work leaves the old agents running.
func (a *agent) ready(*http.Request) error {
	if t := a.current.Load(); t == nil || t.IsRetired() {
		return errors.New("there is no tunnel to the host")
	}
	return nil
}
