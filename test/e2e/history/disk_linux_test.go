//go:build !race

package history

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"fleetlens.io/fleetlens/test/harness"
)

func awaitFailure(t *testing.T, cause string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		if count, err := fleet.Server.Metric(ctx, "fleetlens_history_failures_total", `cause="`+cause+`"`); err != nil || count == 0 {
			return fmt.Errorf("no failure has the cause %s: %w", cause, err)
		}
		return nil
	})
}

func TestADiskThatFailsStopsNothingElse(t *testing.T) {
	namespace, began := fleet.NewNamespace(t), time.Now()
	spec, kubectl := changesIn(namespace, began, "cm"), admin.Kubectl("all").In(namespace)
	setValue(t, "m1", namespace, "before", "1")
	awaitChanges(t, admin, spec, "Created before@m1")

	var limit unix.Rlimit
	harness.Must(t, unix.Prlimit(fleet.Server.PID(), unix.RLIMIT_FSIZE, nil, &limit))
	harness.Must(t, unix.Prlimit(fleet.Server.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Max: limit.Max}, nil))
	awaitFailure(t, "unusable")
	expect(t, kubectl, "create configmap during@m1", 0)
	expect(t, kubectl, "get cm", 0, "during", "!Warning")
	if status := awaitChanges(t, admin, spec, "Created before@m1"); status.Complete || !strings.Contains(fmt.Sprint(status.Warnings), "disk cannot be written") {
		t.Errorf("the warnings are %q", status.Warnings)
	}
	harness.Must(t, unix.Prlimit(fleet.Server.PID(), unix.RLIMIT_FSIZE, &limit, nil))
	awaitChanges(t, admin, spec, "Created before@m1", "Created during@m1")

	files, err := filepath.Glob(filepath.Join(folder, "*"))
	harness.Must(t, err)
	for _, file := range files {
		harness.Must(t, os.WriteFile(file, bytes.Repeat([]byte("junk"), 5000), 0o600))
	}
	harness.Eventually(t, func(ctx context.Context) error { // what it has in memory hides the damage for a while
		setValue(t, "m1", namespace, "before", fmt.Sprint(time.Now().UnixNano()))
		ask(t, admin, spec)
		if count, err := fleet.Server.Metric(ctx, "fleetlens_history_failures_total", `cause="corrupt"`); err != nil || count == 0 {
			return fmt.Errorf("the damage has not been noticed: %w", err)
		}
		return nil
	})
	expect(t, kubectl, "get cm", 0, "during", "!Warning")
	harness.Eventually(t, isRecording)
	if status := ask(t, admin, spec); status.Complete || !strings.Contains(fmt.Sprint(status.Warnings), "corrupt") {
		t.Errorf("the warnings are %q", status.Warnings)
	}
}
