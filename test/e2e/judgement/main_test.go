//go:build !race

// Package judgement tests problems, check, images, releases, drift and tree against real controllers. The race detector
// would add minutes and find nothing that the other packages do not, so make test-judgement runs it without.
package judgement

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

var (
	fleet *harness.Fleet
	admin *harness.User
)

func TestMain(m *testing.M) {
	fixture.Main(m, func(f *harness.Fleet, u *harness.User) {
		fleet, admin = f, u
		// As in the chart, all else is cached on demand.
		everything := fleetv1alpha1.ResourceSelector{APIVersion: fleetv1alpha1.Wildcard, Kind: fleetv1alpha1.Wildcard, OnDemand: true}
		if err := f.Host.CreateRegistry(context.Background(), "rest", everything); err != nil {
			panic(err)
		}
	})
}

// apply applies manifests, one on each line, in which NS stands for the namespace.
func apply(t *testing.T, member, namespace, manifests string) {
	t.Helper()
	text := fixture.InNamespace(strings.ReplaceAll(strings.TrimSpace(manifests), "\n{", "\n---\n{"), namespace)
	harness.Must(t, fleet.Member(member).Apply(t.Context(), text))
}

// awaitCommand runs a command until it has an exit code, and has printed some texts.
func awaitCommand(t *testing.T, user *harness.User, command string, code int, texts ...string) (result harness.Result) {
	t.Helper()
	kubeconfig := fixture.HostKubeconfig(t, user)
	harness.Eventually(t, func(ctx context.Context) error {
		if result = querytest.Command(ctx, kubeconfig, strings.Fields(command)...); result.Code != code {
			return fmt.Errorf("want exit code %d: %s", code, result)
		}
		return fixture.Lacks(strings.Join(strings.Fields(result.Stdout+result.Stderr), " "), texts...)
	})
	return result
}

func decoded[T any](t *testing.T, result harness.Result) (items []T) {
	t.Helper()
	harness.Must(t, json.Unmarshal([]byte(result.Stdout), &items))
	return items
}

// widgets returns the definition of a custom resource in a group.
func widgets(group, columns string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s, annotations: {api-approved.kubernetes.io: unapproved}},
  spec: {group: %[1]s, scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true,
  additionalPrinterColumns: [%s], schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, columns)
}
