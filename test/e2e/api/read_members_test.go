package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestReadMembersShowHealthAndVersion(t *testing.T) {
	t.Parallel()
	harness.Eventually(t, func(ctx context.Context) error {
		out := fleet.Kubectl(admin.HostConfig()).Run(ctx, "get", "members", "--no-headers")
		rows := strings.Split(strings.TrimSpace(out.Stdout), "\n")
		for i, m := range fleet.Members {
			if want := m.Name + " True True v" + m.Version + "."; len(rows) != len(fleet.Members) || !strings.HasPrefix(strings.Join(strings.Fields(rows[i]), " "), want) {
				return fmt.Errorf("want a row %q, got %s", want, out)
			}
		}
		return nil
	})
	status := fixture.MembersURL("/m2").Get(t).Get("status")
	fixture.Contains(t, status.Get("scopes").Raw, `"all"`, `"qualified"`, `"view"`)
	fixture.Equal(t, "pods are cached", status.Get(`resources.#(resource=="pods").synced`).Bool(), true)
	fixture.Equal(t, "objects are counted", status.Get("objects").Int() > 0, true)
	fixture.Equal(t, "a selected list", fixture.MembersURL("?fieldSelector=metadata.name!=m2").Get(t).Get("items.#.metadata.name").Raw, `["m1","m3"]`)
	fixture.MembersURL("/m9").AwaitStatus(t, http.StatusNotFound, `"m9" not found`)
	fixture.MembersURL("?fieldSelector=status.objects=1").AwaitStatus(t, http.StatusBadRequest, "status.objects")
	fixture.MembersURL("?resourceVersion=5").Watch(t).Expect(t, "ERROR 410")
	fixture.MembersURL("?resourceVersion=soon").AwaitStatus(t, http.StatusBadRequest, "invalid resource version")
	fixture.MembersURL("?resourceVersion=9000000000000000").AwaitStatus(t, http.StatusGatewayTimeout, "Too large resource version")
}

func TestDocumentedExamplesAreValid(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]string{"cluster": "cluster.fleetlens.io/", "registry": "resourceregistry.fleetlens.io/", "scope": "scope.fleetlens.io/"} {
		fixture.Contains(t, fleet.Host.Kubectl().Must(t, "create", "--dry-run=server", "--validate=strict", "-f", "../../../artifacts/examples/"+file+".yaml"), want)
	}
}
