package api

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

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// One minute of waiting serves both purposes: the host cuts most requests at 60 s, and cells that tell time go stale.
func TestQuietMinuteLeavesStreamsOpenAndCellsCurrent(t *testing.T) {
	t.Parallel()
	ctx, m2, namespace := t.Context(), fleet.Member("m2"), fleet.NewNamespace(t)
	pods, nodes, widgets := fixture.PodKind(namespace), fixture.Kind{APIVersion: "v1", Kind: "Node", Resource: "nodes", Namespace: ""}, fixture.WidgetKind(t, namespace)
	events, jobs := fixture.Kind{APIVersion: "v1", Kind: "Event", Resource: "events", Namespace: namespace}, fixture.Kind{APIVersion: "batch/v1", Kind: "Job", Resource: "jobs", Namespace: namespace}
	now := time.Now().UTC().Format(time.RFC3339)

	_, err := m2.AddNode(ctx, namespace)
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, nodes.TryRemove(context.Background(), namespace+"@m2")) })
	_, err = m2.RunPod(ctx, harness.NewPod(namespace, "web", namespace, nil), func(status *corev1.PodStatus) {
		status.ContainerStatuses[0].RestartCount = 3
		status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{FinishedAt: metav1.Now()}
	})
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, pods.TryRemove(context.Background(), "web@m2")) })
	log := m2.Kubelet.Log(namespace, "web", harness.Container)
	log.Append("first line")
	pods.URL().With("fieldSelector=status.phase=Running").Await(t, "web@m2") // or its start would be the watches' first event
	list := pods.URL().Await(t, "web@m2")

	kubectl := admin.Kubectl("all").In(namespace)
	start := func(text string, args ...string) *harness.Command {
		command, err := kubectl.Start(ctx, args...)
		harness.Must(t, err)
		_, err = command.WaitFor(ctx, text)
		harness.Must(t, err)
		return command
	}
	logs, get := start("first line", "logs", "-f", "web"), start("web", "get", "pods", "-w", "-o", "wide")
	plain, bookmarked := pods.URL().WatchAfter(t, list), pods.URL().With("allowWatchBookmarks=true").WatchAfter(t, list)
	minute := time.After(62 * time.Second)

	events.Put(t, "a@m2", fmt.Sprintf("involvedObject: {kind: Pod, name: web, namespace: %s}, firstTimestamp: %q, lastTimestamp: %[2]q", namespace, now))
	jobs.Put(t, "a@m2", "spec: {template: {spec: {restartPolicy: Never, "+fixture.Containers+"}}}")
	harness.Must(t, jobs.TryPatch(ctx, "a@m2", fmt.Sprintf(`{"status":{"startTime":%q}}`, now), "status"))
	widgets.Define(t, "m2", fixture.CRDVersion("v1", true, `additionalPrinterColumns: [
		{name: Color, type: string, jsonPath: .spec.color}, {name: Polished, type: date, jsonPath: .spec.polished},
		{name: Age, type: integer, jsonPath: .spec.size}]`), "")
	widgets.Put(t, "a@m2", fmt.Sprintf("spec: {color: red, size: 7, polished: %q}", now))
	fixture.Register(t, widgets.Selector())
	widgets.URL().Await(t, "a@m2")
	<-minute

	for _, u := range []fixture.URL{pods.URL(), nodes.URL().With("fieldSelector=metadata.name=" + namespace), events.URL(), jobs.URL(), widgets.URL()} {
		harness.Eventually(t, func(context.Context) error { // until both are asked within one second
			want, got := u.As(fixture.AsTable).On(m2.Config).Get(t).Cells(), u.As(fixture.AsTable).Get(t).Cells()
			if want[0]["Cluster"] = "m2"; !slices.EqualFunc(got, want, maps.Equal) {
				return fmt.Errorf("%s: want %v, got %v", u.Path, want, got)
			}
			return nil
		})
	}

	log.Append("second line")
	_, err = logs.WaitFor(ctx, "second line")
	harness.Must(t, err)
	harness.Must(t, pods.TryPatch(ctx, "web@m2", `{"status":{"reason":"Changed"}}`, "status"))
	plain.Expect(t, "MODIFIED web@m2")
	bookmarked.Expect(t, "BOOKMARK @")
	printed, err := get.WaitFor(ctx, "Changed")
	harness.Must(t, err)
	lines := strings.Split(strings.TrimSpace(printed), "\n")
	fixture.Equal(t, "the header", strings.Fields(lines[0]), strings.Fields("NAME READY STATUS RESTARTS AGE IP NODE NOMINATED NODE READINESS GATES CLUSTER"))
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
	widgets, scope := fixture.WidgetKind(t, fleet.NewNamespace(t)), harness.UniqueName(t)
	widgets.Define(t, "m1", fixture.CRDVersion("v1", true, ""), "")
	widgets.Add(t, "a@m1")
	fixture.Register(t, widgets.Selector())
	// A scope of its own lets the metrics tell the stalled watch from all others.
	fixture.Configure(t, "Scope", scope, "")
	inScope := widgets.URL().On(admin.Config(scope))
	list := inScope.Await(t, "a@m1")
	stalled, reading := inScope.WatchAfter(t, list), widgets.URL().WatchAfter(t, list)

	// Together these are more than the history's 16 MiB, and than the buffers on the way to a client.
	const changes, size = 20, 1 << 20
	for i := range byte(changes) {
		color := fixture.Noise(i, size)
		harness.Must(t, widgets.TryPatch(t.Context(), "a@m1", `{"spec":{"color":"`+color+`"}}`))
		fixture.Equal(t, "the change arrives", reading.Expect(t, "MODIFIED a@m1").Object.Get("spec.color").Str == color, true)
	}
	widgets.URL().WatchAfter(t, list).Expect(t, "ERROR 410")

	harness.Eventually(t, func(ctx context.Context) error {
		_, err := fleet.Server.Metric(ctx, "fleetlens_requests_total", `scope="`+scope+`"`, `verb="watch"`)
		return err
	})
	widgets.Add(t, "b@m1")
	reading.Expect(t, "ADDED b@m1")

	// What the stalled client finds, once it reads again, has no gap, and ends early.
	for i := range byte(changes) {
		event, err := stalled.Try()
		if err != nil || event.Kind == "ERROR" {
			return
		}
		fixture.Equal(t, "the stalled client's events are in order", event.Object.Get("spec.color").Str == fixture.Noise(i, size), true)
	}
	t.Error("the server kept every change for a client that did not read")
}
