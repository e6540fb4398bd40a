// Package querytest has what the tests of queries share between the suite of the cache and that of the index.
package querytest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	"fleetlens.io/fleetlens/test/harness"
)

type (
	// Spec is a question.
	Spec = searchv1alpha1.QuerySpec
	// Status is an answer.
	Status = searchv1alpha1.QueryStatus
)

// JSON returns a value as JSON text.
func JSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// Ask creates a Query on the host.
func Ask(ctx context.Context, u *harness.User, spec Spec) (*Status, error) {
	config := u.HostConfig()
	config.WarningHandler = rest.NoWarnings{}
	reply, err := versioned.NewForConfigOrDie(config).SearchV1alpha1().Queries().Create(ctx, &searchv1alpha1.Query{Spec: spec}, metav1.CreateOptions{})
	return &reply.Status, err
}

// Until returns the first complete answer with that many matches.
func Until(t *testing.T, u *harness.User, matched int64, spec Spec) (status *Status) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) (err error) {
		if status, err = Ask(ctx, u, spec); err == nil && (status.Matched != matched || !status.Complete) {
			return fmt.Errorf("%d objects match, want %d; warnings: %q", status.Matched, matched, status.Warnings)
		}
		return err
	})
	return status
}

// NewUser returns a user who may query the scope view, and has no rights in any member.
func NewUser(t *testing.T, fleet *harness.Fleet) *harness.User {
	u := fleet.User(harness.UniqueName(t))
	_, err := fleet.Host.Grant(t.Context(), harness.UserSubject(u.Name), "",
		harness.Rule("create", searchv1alpha1.GroupName, "queries"), harness.Rule("get", searchv1alpha1.GroupName, "proxying/proxy", "view"))
	harness.Must(t, err)
	return u
}

// Command runs a fleetlens command in this process, which spares a start under the race detector.
func Command(ctx context.Context, kubeconfig string, args ...string) harness.Result {
	var stdout, stderr strings.Builder
	cmd := cli.NewCommand(genericiooptions.IOStreams{Out: &stdout, ErrOut: &stderr})
	cmd.SetArgs(append(args, "--kubeconfig", kubeconfig))
	code := cli.Report(ctx, &stderr, cmd.ExecuteContext(ctx))
	return harness.Result{Args: args, Code: code, Stdout: stdout.String(), Stderr: stderr.String()}
}
