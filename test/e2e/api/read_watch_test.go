package api

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/net/websocket"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestReadWatchFromAListHasExactlyTheChangesSince(t *testing.T) {
	t.Parallel()
	pods := fixture.PodKind(fleet.NewNamespace(t))
	pods.Add(t, "old@m1", "old@m2")
	list := pods.URL().Await(t, "old@m1", "old@m2")

	pods.Label(t, "old@m1", "app", "web")
	pods.Add(t, "new@m1")
	pods.URL().Await(t, "new@m1", "old@m1", "old@m2")
	pods.Remove(t, "old@m2")
	fixture.PodKind(fleet.NewNamespace(t)).Add(t, "elsewhere@m2")
	pods.URL().Await(t, "new@m1", "old@m1")

	all, selected := pods.URL().WatchAfter(t, list), pods.URL().With("labelSelector=app=web").WatchAfter(t, list)
	pods.Label(t, "old@m1", "app", "db")
	// A pod gets a deletionTimestamp before it goes.
	all.Expect(t, "MODIFIED old@m1", "ADDED new@m1", "MODIFIED old@m2", "DELETED old@m2", "MODIFIED old@m1")
	selected.Expect(t, "ADDED old@m1", "DELETED old@m1")

	expired := pods.URL().With("resourceVersion=5").Watch(t)
	expired.Expect(t, "ERROR 410")
	_, err := expired.Try()
	fixture.Equal(t, "what follows a 410", err, io.EOF)
}

func TestReadWatchResumedAfterEveryEventLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	pods := fixture.PodKind(fleet.NewNamespace(t))
	version := pods.URL().Await(t).Get("metadata.resourceVersion").Int()

	const perMember = 6
	writers, ctx := errgroup.WithContext(t.Context())
	want, got := map[string][]string{}, map[string][]string{}
	for _, m := range fleet.Members {
		for i := range perMember {
			name := fmt.Sprintf("p%d@%s", i, m.Name)
			want[m.Name] = append(want[m.Name], "ADDED "+name, "MODIFIED "+name, "DELETED "+name)
		}
		writers.Go(func() error {
			for i := range perMember {
				pod, err := m.Client.CoreV1().Pods(pods.Namespace).Create(ctx, harness.NewPod(pods.Namespace, fmt.Sprint("p", i), "", nil), metav1.CreateOptions{})
				if err != nil {
					return err
				}
				if err := pods.TryRemove(ctx, pod.Name+"@"+m.Name); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for range 3 * perMember * len(fleet.Members) {
		watch := pods.URL().With(fmt.Sprint("resourceVersion=", version)).Watch(t)
		event := watch.Next(t)
		if watch.Stop(); event.Version() <= version {
			t.Fatalf("%s has the version %d, after %d", event, event.Version(), version)
		}
		cluster := fixture.ClusterOf(event.Object)
		version, got[cluster] = event.Version(), append(got[cluster], event.String())
	}
	harness.Must(t, writers.Wait())
	fixture.Equal(t, "events", got, want)
}

func TestReadStreamingListEndsWithABookmark(t *testing.T) {
	t.Parallel()
	pods := fixture.PodKind(fleet.NewNamespace(t))
	pods.Add(t, "web@m1", "web@m2")
	list := pods.URL().Await(t, "web@m1", "web@m2")

	streaming := pods.URL().With("allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan&resourceVersion=" + list.Version())
	watch := streaming.With("sendInitialEvents=true").Watch(t)
	end := watch.Expect(t, "ADDED web@m1", "ADDED web@m2", "BOOKMARK @")
	fixture.Equal(t, "the bookmark", end.Object.Get(`[kind,metadata.annotations.k8s\.io/initial-events-end]`).Raw, `["Pod","true"]`)
	pods.Add(t, "later@m3")
	watch.Expect(t, "ADDED later@m3")
	pods.URL().With(fmt.Sprint("resourceVersion=", end.Version())).Watch(t).Expect(t, "ADDED later@m3")
	streaming.With("sendInitialEvents=false").Watch(t).Expect(t, "ADDED later@m3")

	fixture.AwaitKeys(t, fixture.PodStore(t, pods.Namespace), pods.Namespace, "later@m3", "web@m1", "web@m2")
}

func TestReadWatchThatTimesOutEndsWithABookmarkIfAsked(t *testing.T) {
	t.Parallel()
	pods := fixture.PodKind(fleet.NewNamespace(t))
	list, elsewhere := pods.URL().Await(t), fixture.PodKind(fleet.NewNamespace(t))
	elsewhere.Add(t, "web@m1")
	later := elsewhere.URL().Await(t, "web@m1").Get("metadata.resourceVersion").Int()

	brief := pods.URL().With("timeoutSeconds=1")
	with, without := brief.With("allowWatchBookmarks=true").WatchAfter(t, list), brief.WatchAfter(t, list)
	if bookmark := with.Expect(t, "BOOKMARK @"); bookmark.Version() < later {
		t.Errorf("the bookmark is at %d, before a change at %d", bookmark.Version(), later)
	}
	for _, watch := range []*fixture.Watch{with, without} {
		_, err := watch.Try()
		fixture.Equal(t, "the end", err, io.EOF)
	}
}

func TestReadWatchAsTableAsMetadataAndOverWebSocket(t *testing.T) {
	t.Parallel()
	pods := fixture.PodKind(fleet.NewNamespace(t))
	pods.Add(t, "a@m1")
	pods.URL().Await(t, "a@m1")
	table, partial := pods.URL().As(fixture.AsTable).Watch(t), pods.URL().As(fixture.AsMetadata).Watch(t)

	u := pods.URL().With("watch=true")
	config, err := websocket.NewConfig(strings.Replace(u.Config.Host, "https", "wss", 1)+u.Path, u.Config.Host)
	harness.Must(t, err)
	config.TlsConfig, err = rest.TLSConfigFor(u.Config)
	harness.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	socket, err := config.DialContext(ctx)
	harness.Must(t, err)
	context.AfterFunc(ctx, func() { socket.Close() })

	pods.Add(t, "b@m2")
	const shape = "[columnDefinitions.@reverse.0.name,rows.0.cells.@reverse.0]"
	fixture.Equal(t, "the first row", table.Expect(t, "ADDED a@m1").Object.Get(shape).Raw, `["Cluster","m1"]`)
	fixture.Equal(t, "a later row", table.Expect(t, "ADDED b@m2").Object.Get(shape).Raw, `["m2"]`)
	fixture.Equal(t, "metadata", partial.Expect(t, "ADDED a@m1", "ADDED b@m2").Object.Get("[kind,spec]").Raw, `["PartialObjectMetadata"]`)
	for _, want := range []string{"ADDED a@m1", "ADDED b@m2"} {
		var message string
		harness.Must(t, websocket.Message.Receive(socket, &message))
		fixture.Equal(t, "a WebSocket message", fixture.Event{Kind: gjson.Get(message, "type").Str, Object: gjson.Get(message, "object")}.String(), want)
	}
}

func TestReadWatchShowsANamespaceFromItsFirstCopyToItsLast(t *testing.T) {
	t.Parallel()
	ctx, name := t.Context(), harness.UniqueName(t)
	byName := fixture.ScopeURL("all", "/api/v1/namespaces?fieldSelector=metadata.name="+name)
	watch := byName.WatchAfter(t, byName.Await(t))
	create := func(member string) {
		harness.Must(t, fleet.Member(member).CreateNamespace(ctx, name))
		byName.With("labelSelector=fleetlens.io/cluster="+member).Await(t, name+"@"+member)
	}
	remove := func(member string) {
		namespaces := fleet.Member(member).Client.CoreV1().Namespaces()
		harness.Must(t, namespaces.Delete(ctx, name, metav1.DeleteOptions{}))
		namespace, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		harness.Must(t, err)
		namespace.Spec.Finalizers = nil
		_, err = namespaces.Finalize(ctx, namespace, metav1.UpdateOptions{})
		harness.Must(t, err)
		byName.With("labelSelector=fleetlens.io/cluster=" + member).Await(t)
	}

	create("m2")
	create("m3")
	create("m1")
	watch.Expect(t, "ADDED "+name+"@m2", "MODIFIED "+name+"@m1")
	resumed := byName.WatchAfter(t, byName.Await(t, name+"@m1"))
	remove("m3")
	remove("m1")
	remove("m2")
	for _, watch := range []*fixture.Watch{watch, resumed} {
		// Each copy is Terminating before it goes.
		watch.Expect(t, "MODIFIED "+name+"@m1", "MODIFIED "+name+"@m2", "MODIFIED "+name+"@m2", "DELETED "+name+"@m2")
	}
}
