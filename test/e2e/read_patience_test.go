package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/test/harness"
)

// One minute of waiting serves both purposes: the host cuts most requests at 60 s, and cells that tell time go stale.
func TestQuietMinuteLeavesStreamsOpenAndCellsCurrent(t *testing.T) {
	t.Parallel()
	ctx, m2, namespace := t.Context(), fleet.Member("m2"), fleet.NewNamespace(t)
	pods, nodes, widgets := readPodKind(namespace), readKind{"v1", "Node", "nodes", ""}, readWidgets(t, namespace)
	events, jobs := readKind{"v1", "Event", "events", namespace}, readKind{"batch/v1", "Job", "jobs", namespace}
	now := time.Now().UTC().Format(time.RFC3339)

	_, err := m2.AddNode(ctx, namespace)
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, nodes.tryRemove(context.Background(), namespace+"@m2")) })
	_, err = m2.RunPod(ctx, harness.NewPod(namespace, "web", namespace, nil), func(status *corev1.PodStatus) {
		status.ContainerStatuses[0].RestartCount = 3
		status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{FinishedAt: metav1.Now()}
	})
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, pods.tryRemove(context.Background(), "web@m2")) })
	log := m2.Kubelet.Log(namespace, "web", harness.Container)
	log.Append("first line")
	list := pods.url().await(t, "web@m2")

	kubectl := admin.Kubectl("all").In(namespace)
	start := func(text string, args ...string) *harness.Command {
		command, err := kubectl.Start(ctx, args...)
		harness.Must(t, err)
		_, err = command.WaitFor(ctx, text)
		harness.Must(t, err)
		return command
	}
	logs, get := start("first line", "logs", "-f", "web"), start("web", "get", "pods", "-w", "-o", "wide")
	plain, bookmarked := pods.url().watchAfter(t, list), pods.url().with("allowWatchBookmarks=true").watchAfter(t, list)
	minute := time.After(62 * time.Second)

	events.put(t, "a@m2", fmt.Sprintf("involvedObject: {kind: Pod, name: web, namespace: %s}, firstTimestamp: %q, lastTimestamp: %[2]q", namespace, now))
	jobs.put(t, "a@m2", "spec: {template: {spec: {restartPolicy: Never, "+readContainers+"}}}")
	harness.Must(t, jobs.tryPatch(ctx, "a@m2", fmt.Sprintf(`{"status":{"startTime":%q}}`, now), "status"))
	widgets.define(t, "m2", readCRDVersion("v1", true, `additionalPrinterColumns: [
		{name: Color, type: string, jsonPath: .spec.color}, {name: Polished, type: date, jsonPath: .spec.polished},
		{name: Age, type: integer, jsonPath: .spec.size}]`), "")
	widgets.put(t, "a@m2", fmt.Sprintf("spec: {color: red, size: 7, polished: %q}", now))
	readRegister(t, widgets.selector())
	widgets.url().await(t, "a@m2")
	<-minute

	for _, u := range []readURL{pods.url(), nodes.url().with("fieldSelector=metadata.name=" + namespace), events.url(), jobs.url(), widgets.url()} {
		harness.Eventually(t, func(context.Context) error { // until both are asked within one second
			want, got := u.as(readAsTable).on(m2.Config).get(t).cells(), u.as(readAsTable).get(t).cells()
			if want[0]["Cluster"] = "m2"; !slices.EqualFunc(got, want, maps.Equal) {
				return fmt.Errorf("%s: want %v, got %v", u.path, want, got)
			}
			return nil
		})
	}

	log.Append("second line")
	_, err = logs.WaitFor(ctx, "second line")
	harness.Must(t, err)
	harness.Must(t, pods.tryPatch(ctx, "web@m2", `{"status":{"reason":"Changed"}}`, "status"))
	plain.expect(t, "MODIFIED web@m2")
	bookmarked.expect(t, "BOOKMARK @")
	printed, err := get.WaitFor(ctx, "Changed")
	harness.Must(t, err)
	lines := strings.Split(strings.TrimSpace(printed), "\n")
	readEqual(t, "the header", strings.Fields(lines[0]), strings.Fields("NAME READY STATUS RESTARTS AGE IP NODE NOMINATED NODE READINESS GATES CLUSTER"))
	harness.Eventually(t, func(context.Context) error {
		row := strings.Fields(strings.SplitN(get.Stdout.String(), "\n", 3)[2])
		if len(row) != 12 || row[11] != "m2" {
			return fmt.Errorf("want a whole row that ends in m2, got %q", row)
		}
		if age, err := time.ParseDuration(row[6]); err != nil || age < time.Minute {
			return fmt.Errorf("want an age of over a minute in %q", row)
		}
		return nil
	})
}

func TestWatcherThatStopsReadingIsClosedAndCostsOthersNothing(t *testing.T) {
	t.Parallel()
	widgets, scope := readWidgets(t, fleet.NewNamespace(t)), harness.UniqueName(t)
	widgets.define(t, "m1", readCRDVersion("v1", true, ""), "")
	widgets.add(t, "a@m1")
	readRegister(t, widgets.selector())
	// A scope of its own lets the metrics tell the stalled watch from all others.
	readConfigure(t, "Scope", scope, "")
	inScope := widgets.url().on(admin.Config(scope))
	list := inScope.await(t, "a@m1")
	stalled, reading := inScope.watchAfter(t, list), widgets.url().watchAfter(t, list)

	// Together these are more than the history's 16 MiB, and than the buffers on the way to a client.
	const changes, size = 20, 1 << 20
	for i := range byte(changes) {
		color := readNoise(i, size)
		harness.Must(t, widgets.tryPatch(t.Context(), "a@m1", `{"spec":{"color":"`+color+`"}}`))
		readEqual(t, "the change arrives", reading.expect(t, "MODIFIED a@m1").object.Get("spec.color").Str == color, true)
	}
	widgets.url().watchAfter(t, list).expect(t, "ERROR 410")

	harness.Eventually(t, func(ctx context.Context) error {
		_, err := fleet.Server.Metric(ctx, "fleetlens_requests_total", `scope="`+scope+`"`, `verb="watch"`)
		return err
	})
	widgets.add(t, "b@m1")
	reading.expect(t, "ADDED b@m1")

	// What the stalled client finds, once it reads again, has no gap, and ends early.
	for i := range byte(changes) {
		event, err := stalled.try()
		if err != nil || event.kind == "ERROR" {
			return
		}
		readEqual(t, "the stalled client's events are in order", event.object.Get("spec.color").Str == readNoise(i, size), true)
	}
	t.Error("the server kept every change for a client that did not read")
}
