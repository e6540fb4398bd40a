package health

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

// sift takes from a cluster all the pods that its sieve lets a store leave out.
func sift(t *testing.T, c *snapshot.Cluster) {
	pods := c.Entries("Pod", "")
	c.Set("Pod", nil)
	s := SieveOf(t.Context(), c)
	c.Counted.StandIns = map[string][]*cache.Entry{}
	c.Set("Pod", slices.DeleteFunc(pods, func(e *cache.Entry) bool {
		node, _ := e.Field(cache.FieldNode)
		switch facts := e.Facts(); {
		case e.Deleting() || slices.Contains(s.Namespaces, e.Namespace()) && !e.Created().Before(s.CreatedSince):
			return false
		case facts.State == podfacts.Succeeded:
			c.Counted.Succeeded++
			return true
		case facts.State != podfacts.Steady || !facts.Restarted().Before(s.RestartedSince) || slices.Contains(s.Nodes, node):
			return false
		}
		c.Counted.Steady++
		if slices.ContainsFunc(s.Selectors, func(set labels.Set) bool { return set.AsSelector().Matches(e.Labels()) }) {
			standIn, err := e.Source().LiveEntry(BackendProjection.Append(nil, snapshot.Open(e).JSON), nil)
			if err != nil {
				t.Fatal(err)
			}
			c.Counted.StandIns[standIn.Namespace()] = append(c.Counted.StandIns[standIn.Namespace()], standIn)
		}
		return true
	}))
}

// Every call of judged compares the verdicts with and without the sieve. These are the verdicts that turn on a well pod.
func TestWellPodsStillSpeakForServicesAndClaims(t *testing.T) {
	const (
		running = `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`
		named   = `v1 Service ns/web spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}`
		claim   = `v1 PersistentVolumeClaim ns/data @{annotations: {volume.kubernetes.io/selected-node: n1}}@ status: {phase: Pending}`
		mounts  = `spec: {volumes: [{persistentVolumeClaim: {claimName: data}}]}, ` + running
		pod     = "v1 Pod ns/a @{labels: {app: web}}@ "
	)
	for name, c := range map[string]struct {
		objects  []string
		problems int
	}{
		"a webhook's Service":  {[]string{webhook, service, pod + well}, 0},
		"another namespace":    {[]string{service, "v1 Pod other/a @{labels: {app: web}}@ " + well}, 1},
		"a container's port":   {[]string{named, pod + "spec: {containers: [{ports: [{name: http}]}]}, " + running}, 0},
		"a sidecar's port":     {[]string{named, pod + "spec: {initContainers: [{ports: [{name: http}]}]}, " + running}, 0},
		"no such port":         {[]string{named, pod + well}, 1},
		"a claim's new pod":    {[]string{claim, "v1 Pod ns/a @{creationTimestamp: ago(1m)}@ " + mounts}, 0},
		"a claim's old pod":    {[]string{claim, pod + mounts}, 1},
		"a pod on a dead node": {[]string{deadNode, service, pod + well}, 3},
	} {
		if got := judged(t, "m1", c.objects...).Problems; len(got) != c.problems {
			t.Errorf("%s: got %+v, want %d problems", name, got, c.problems)
		}
	}
}
