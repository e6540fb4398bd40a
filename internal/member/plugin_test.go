package member

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/transport"
)

// guarded returns a way to send a request past a plugin, and counts the requests that arrive.
func guarded(t *testing.T, plugin func() error, arrived *atomic.Int32) func(context.Context) error {
	settings := &transport.Config{WrapTransport: func(next http.RoundTripper) http.RoundTripper {
		return RoundTripper(func(req *http.Request) (*http.Response, error) {
			if err := plugin(); err != nil {
				return nil, err
			}
			return next.RoundTrip(req)
		})
	}}
	via, err := NewPluginGuard("login").Transport(settings, RoundTripper(func(*http.Request) (*http.Response, error) {
		arrived.Add(1)
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	return func(ctx context.Context) error {
		resp, err := via.RoundTrip(NewRequest(ctx, http.MethodDelete, "/", nil, nil))
		if err == nil {
			resp.Body.Close()
		}
		return err
	}
}

func TestRequestGivenUpOnAHangingPluginIsNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var arrived atomic.Int32
		loggedIn, start := make(chan struct{}), time.Now()
		send := guarded(t, func() error { <-loggedIn; return nil }, &arrived)
		for range 3 {
			var problem *Problem
			if err := send(t.Context()); !errors.As(err, &problem) || problem.Reason != ReasonLoginRequired || !errors.Is(err, ErrNotSent) {
				t.Errorf("got %v", err)
			}
		}
		if waited := time.Since(start); waited != pluginPatience {
			t.Errorf("waited %s, though only the first request should", waited)
		}
		close(loggedIn)
		synctest.Wait()
		if err := send(t.Context()); err != nil || arrived.Load() != 1 {
			t.Errorf("after the login: %v, and %d requests have arrived", err, arrived.Load())
		}
	})
}

func TestFailingPluginIsRunLessAndLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var arrived atomic.Int32
		runs, failure := 0, errors.New("session expired")
		send := guarded(t, func() error { runs++; return failure }, &arrived)
		for range 300 {
			if err := send(t.Context()); !errors.Is(err, ErrNotSent) {
				t.Fatalf("got %v", err)
			}
			time.Sleep(time.Second)
		}
		if runs > 10 {
			t.Errorf("the plugin ran %d times in five minutes", runs)
		}
		failure = nil
		time.Sleep(time.Minute)
		if err := send(t.Context()); err != nil {
			t.Errorf("a minute after the login: %v", err)
		}
	})
}
