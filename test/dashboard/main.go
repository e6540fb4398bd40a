// Command dashboard starts a fleet with the demo's workload, and runs the Playwright tests in ui/tests against it.
// Its arguments go to Playwright. Run it from the repository's root, as make test-ui does.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"fleetlens.io/fleetlens/hack/demo/sample"
	"fleetlens.io/fleetlens/test/harness"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	history, err := os.MkdirTemp("", "fleetlens-history-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(history)
	fleet, err := harness.Start(ctx, harness.Options{
		Members: sample.Members, NoJoin: true, TrustIssuer: true, ServerFlags: []string{"--history-dir=" + history},
	})
	if err != nil {
		return err
	}
	if err = test(ctx, fleet); err != nil {
		fleet.KeepLogs()
		err = fmt.Errorf("%w\nlogs are in %s", err, fleet.Dir)
	}
	return errors.Join(err, fleet.Close())
}

func test(ctx context.Context, fleet *harness.Fleet) error {
	live, err := startLive(ctx, fleet)
	if err != nil {
		return err
	}
	kubeconfigs, err := prepare(ctx, fleet, live)
	if err != nil {
		return err
	}
	binary, err := fleet.Server.Binary(ctx)
	if err != nil {
		return err
	}
	control := httptest.NewServer(controls(ctx, fleet, live))
	defer control.Close()
	// ui/tests/fleet.ts reads this.
	description, err := json.Marshal(map[string]any{
		"fleetlens": binary, "kubectl": fleet.Host.Kubectl().Program(), "kubeconfigs": kubeconfigs, "control": control.URL,
		"issuer": fleet.Host.Issuer,
	})
	if err != nil {
		return err
	}
	playwright := exec.CommandContext(ctx, "node_modules/.bin/playwright", append([]string{"test"}, os.Args[1:]...)...)
	playwright.Dir, playwright.Stdout, playwright.Stderr = "ui", os.Stdout, os.Stderr
	playwright.Env = append(os.Environ(), "FLEETLENS_FLEET="+string(description))
	playwright.Cancel = func() error { return playwright.Process.Signal(os.Interrupt) } // so that it ends its browser
	return playwright.Run()
}

// controls lets the tests do what kubectl cannot.
func controls(ctx context.Context, fleet *harness.Fleet, live *harness.Member) http.Handler {
	m2 := fleet.Member("m2")
	actions := map[string]func() error{
		"/m2/stop":       func() error { m2.Relay.Stop(); return nil },
		"/m2/start":      m2.Relay.Heal,
		"/m4/join":       func() error { return errors.Join(live.Join(ctx), fleet.WaitSynced(ctx, live.Name)) },
		"/m4/leave":      func() error { return live.Leave(ctx) },
		"/server/stop":   func() error { fleet.Server.Kill(); return nil },
		"/server/start":  func() error { return fleet.Server.Start(ctx) },
		"/server/freeze": func() error { return syscall.Kill(fleet.Server.PID(), syscall.SIGSTOP) },
		"/server/thaw":   func() error { return syscall.Kill(fleet.Server.PID(), syscall.SIGCONT) },
		"/log":           func() error { markupLog(fleet).Append("one more line"); return nil },
	}
	mux := http.NewServeMux()
	for path, action := range actions {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, _ *http.Request) {
			if err := action(); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	return mux
}
