//go:build !race

// Package history tests the record of changes, and the fleet of the past, with a server that records. The tests run one
// at a time, since they restart it. SQLite is very slow under the race detector, so make test-history runs them without.
package history

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

var (
	fleet *harness.Fleet
	admin *harness.User
	// folder is the server's --history-dir.
	folder string
)

func TestMain(m *testing.M) {
	harness.RunSuite(m, harness.Options{Members: 2, NoServer: true}, func(ctx context.Context, started *harness.Fleet) (err error) {
		fleet, folder = started, started.Dir+string(os.PathSeparator)+"history"
		if admin, err = fleet.Admin(ctx, "admin"); err != nil {
			return err
		}
		selectors := slices.Concat(harness.Kinds("v1", "Pod", "Namespace", "ConfigMap", "Secret", "Event"), harness.Kinds("apps/v1", "Deployment"), harness.Kinds("v1", "Service"))
		selectors[len(selectors)-1].OnDemand = true
		if err := fleet.Host.CreateRegistry(ctx, "default", selectors...); err != nil {
			return err
		}
		return start(ctx)
	})
}

// start runs the server, and waits until it records all that it caches.
func start(ctx context.Context) error {
	if err := fleet.Server.Start(ctx, "--history-dir="+folder); err != nil {
		return err
	}
	return harness.Wait(ctx, harness.Timeout, isRecording)
}

func isRecording(ctx context.Context) error {
	spec := querytest.Spec{Kinds: []string{"po", "ns", "cm", "secret", "ev", "deploy"}, Changes: &searchv1alpha1.ChangesSpec{Since: at(time.Now())}}
	status, err := querytest.Ask(ctx, admin, spec)
	if err == nil && (!status.Complete || len(status.Members) != len(fleet.Members)) {
		return fmt.Errorf("%d members answer: %q", len(status.Members), status.Warnings)
	}
	return err
}

func at(t time.Time) *metav1.MicroTime { return new(metav1.NewMicroTime(t)) }

// changesIn is a query for all that has happened to some kinds in a namespace since a time.
func changesIn(namespace string, since time.Time, kinds ...string) querytest.Spec {
	return querytest.Spec{Kinds: kinds, Namespaces: []string{namespace}, Limit: 1000, Changes: &searchv1alpha1.ChangesSpec{Since: at(since), All: true}}
}

// summary writes changes like "Created web@m1", oldest first.
func summary(changes []searchv1alpha1.Change) (lines []string) {
	for _, c := range slices.Backward(changes) {
		lines = append(lines, fmt.Sprintf("%s %s@%s", c.Type, c.Name, c.Cluster))
	}
	return lines
}

// awaitChanges returns the first answer that has exactly some changes, in any order.
func awaitChanges(t *testing.T, u *harness.User, spec querytest.Spec, want ...string) (status *querytest.Status) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) (err error) {
		if status, err = querytest.Ask(ctx, u, spec); err == nil && !slices.Equal(slices.Sorted(slices.Values(summary(status.Changes))), slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("the changes are %q, want %q; warnings: %q", summary(status.Changes), want, status.Warnings)
		}
		return err
	})
	return status
}

// then leads a user to a scope as it was at a time.
func then(u *harness.User, scope string, moment time.Time) *rest.Config {
	config := u.Config(scope)
	config.Host = strings.TrimSuffix(config.Host, searchv1alpha1.ScopePath(scope)) + searchv1alpha1.PastPath(scope, moment)
	return config
}

// setValue creates or updates a ConfigMap in a member itself.
func setValue(t *testing.T, member, namespace, name, value string) {
	t.Helper()
	client := fleet.Member(member).Client.CoreV1().ConfigMaps(namespace)
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}, Data: map[string]string{"value": value}}
	_, err := client.Update(t.Context(), object, metav1.UpdateOptions{FieldManager: "deployer"})
	if apierrors.IsNotFound(err) {
		_, err = client.Create(t.Context(), object, metav1.CreateOptions{FieldManager: "deployer"})
	}
	harness.Must(t, err)
}

// expect checks a command's exit code, and that it prints some texts. One that starts with ! must not be printed.
func expect(t *testing.T, kubectl *harness.Kubectl, command string, code int, texts ...string) {
	t.Helper()
	result := kubectl.Run(t.Context(), strings.Fields(command)...)
	if result.Code != code || slices.ContainsFunc(texts, func(text string) bool {
		text, isBanned := strings.CutPrefix(text, "!")
		return strings.Contains(result.Stdout+result.Stderr, text) == isBanned
	}) {
		t.Errorf("want exit %d and %q, got %s", code, texts, result)
	}
}

func ask(t *testing.T, u *harness.User, spec querytest.Spec) *querytest.Status {
	t.Helper()
	status, err := querytest.Ask(t.Context(), u, spec)
	harness.Must(t, err)
	return status
}
