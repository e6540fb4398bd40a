package e2e

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/net/websocket"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"fleetlens.io/fleetlens/test/harness"
)

func TestReadWatchFromAListHasExactlyTheChangesSince(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	pods.add(t, "old@m1", "old@m2")
	list := pods.url().await(t, "old@m1", "old@m2")

	pods.label(t, "old@m1", "app", "web")
	pods.add(t, "new@m1")
	pods.url().await(t, "new@m1", "old@m1", "old@m2")
	pods.remove(t, "old@m2")
	readPodKind(fleet.NewNamespace(t)).add(t, "elsewhere@m2")
	pods.url().await(t, "new@m1", "old@m1")

	all, selected := pods.url().watchAfter(t, list), pods.url().with("labelSelector=app=web").watchAfter(t, list)
	pods.label(t, "old@m1", "app", "db")
	// A pod gets a deletionTimestamp before it goes.
	all.expect(t, "MODIFIED old@m1", "ADDED new@m1", "MODIFIED old@m2", "DELETED old@m2", "MODIFIED old@m1")
	selected.expect(t, "ADDED old@m1", "DELETED old@m1")

	expired := pods.url().with("resourceVersion=5").watch(t)
	expired.expect(t, "ERROR 410")
	_, err := expired.try()
	readEqual(t, "what follows a 410", err, io.EOF)
}

func TestReadWatchResumedAfterEveryEventLosesAndRepeatsNothing(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	version := pods.url().await(t).Get("metadata.resourceVersion").Int()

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
				pod, err := m.Client.CoreV1().Pods(pods.namespace).Create(ctx, harness.NewPod(pods.namespace, fmt.Sprint("p", i), "", nil), metav1.CreateOptions{})
				if err != nil {
					return err
				}
				if err := pods.tryRemove(ctx, pod.Name+"@"+m.Name); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for range 3 * perMember * len(fleet.Members) {
		watch := pods.url().with(fmt.Sprint("resourceVersion=", version)).watch(t)
		event := watch.next(t)
		if watch.stop(); event.version() <= version {
			t.Fatalf("%s has the version %d, after %d", event, event.version(), version)
		}
		cluster := readCluster(event.object)
		version, got[cluster] = event.version(), append(got[cluster], event.String())
	}
	harness.Must(t, writers.Wait())
	readEqual(t, "events", got, want)
}

func TestReadStreamingListEndsWithABookmark(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	pods.add(t, "web@m1", "web@m2")
	list := pods.url().await(t, "web@m1", "web@m2")

	streaming := pods.url().with("allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan&resourceVersion=" + list.version())
	watch := streaming.with("sendInitialEvents=true").watch(t)
	end := watch.expect(t, "ADDED web@m1", "ADDED web@m2", "BOOKMARK @")
	readEqual(t, "the bookmark", end.object.Get(`[kind,metadata.annotations.k8s\.io/initial-events-end]`).Raw, `["Pod","true"]`)
	pods.add(t, "later@m3")
	watch.expect(t, "ADDED later@m3")
	pods.url().with(fmt.Sprint("resourceVersion=", end.version())).watch(t).expect(t, "ADDED later@m3")
	streaming.with("sendInitialEvents=false").watch(t).expect(t, "ADDED later@m3")

	readAwaitKeys(t, readPodInformer(t, pods.namespace), pods.namespace, "later@m3", "web@m1", "web@m2")
}

func readPodInformer(t *testing.T, namespace string) cache.Store {
	factory := informers.NewSharedInformerFactoryWithOptions(admin.Client("qualified"), 0, informers.WithNamespace(namespace))
	informer := factory.Core().V1().Pods().Informer()
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	return informer.GetStore()
}

func readAwaitKeys(t *testing.T, store cache.Store, namespace string, names ...string) {
	t.Helper()
	var want []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		want = append(want, cache.NewObjectName(namespace, name).String())
	}
	harness.Eventually(t, func(context.Context) error {
		if got := slices.Sorted(slices.Values(store.ListKeys())); !slices.Equal(got, want) {
			return fmt.Errorf("want the informer to hold %v, got %v", want, got)
		}
		return nil
	})
}

func TestReadWatchThatTimesOutEndsWithABookmarkIfAsked(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	list, elsewhere := pods.url().await(t), readPodKind(fleet.NewNamespace(t))
	elsewhere.add(t, "web@m1")
	later := elsewhere.url().await(t, "web@m1").Get("metadata.resourceVersion").Int()

	brief := pods.url().with("timeoutSeconds=1")
	with, without := brief.with("allowWatchBookmarks=true").watchAfter(t, list), brief.watchAfter(t, list)
	if bookmark := with.expect(t, "BOOKMARK @"); bookmark.version() < later {
		t.Errorf("the bookmark is at %d, before a change at %d", bookmark.version(), later)
	}
	for _, watch := range []*readWatch{with, without} {
		_, err := watch.try()
		readEqual(t, "the end", err, io.EOF)
	}
}

func TestReadWatchAsTableAsMetadataAndOverWebSocket(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	pods.add(t, "a@m1")
	pods.url().await(t, "a@m1")
	table, partial := pods.url().as(readAsTable).watch(t), pods.url().as(readAsMetadata).watch(t)

	u := pods.url().with("watch=true")
	config, err := websocket.NewConfig(strings.Replace(u.config.Host, "https", "wss", 1)+u.path, u.config.Host)
	harness.Must(t, err)
	config.TlsConfig, err = rest.TLSConfigFor(u.config)
	harness.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	socket, err := config.DialContext(ctx)
	harness.Must(t, err)
	context.AfterFunc(ctx, func() { socket.Close() })

	pods.add(t, "b@m2")
	const shape = "[columnDefinitions.@reverse.0.name,rows.0.cells.@reverse.0]"
	readEqual(t, "the first row", table.expect(t, "ADDED a@m1").object.Get(shape).Raw, `["Cluster","m1"]`)
	readEqual(t, "a later row", table.expect(t, "ADDED b@m2").object.Get(shape).Raw, `["m2"]`)
	readEqual(t, "metadata", partial.expect(t, "ADDED a@m1", "ADDED b@m2").object.Get("[kind,spec]").Raw, `["PartialObjectMetadata"]`)
	for _, want := range []string{"ADDED a@m1", "ADDED b@m2"} {
		var message string
		harness.Must(t, websocket.Message.Receive(socket, &message))
		readEqual(t, "a WebSocket message", readEvent{gjson.Get(message, "type").Str, gjson.Get(message, "object")}.String(), want)
	}
}

func TestReadWatchShowsANamespaceFromItsFirstCopyToItsLast(t *testing.T) {
	ctx, name := t.Context(), harness.UniqueName(t)
	byName := readPath("all", "/api/v1/namespaces?fieldSelector=metadata.name="+name)
	watch := byName.watchAfter(t, byName.await(t))
	create := func(member string) {
		harness.Must(t, fleet.Member(member).CreateNamespace(ctx, name))
		byName.with("labelSelector=fleetlens.io/cluster="+member).await(t, name+"@"+member)
	}
	remove := func(member string) {
		namespaces := fleet.Member(member).Client.CoreV1().Namespaces()
		harness.Must(t, namespaces.Delete(ctx, name, metav1.DeleteOptions{}))
		namespace, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		harness.Must(t, err)
		namespace.Spec.Finalizers = nil
		_, err = namespaces.Finalize(ctx, namespace, metav1.UpdateOptions{})
		harness.Must(t, err)
		byName.with("labelSelector=fleetlens.io/cluster=" + member).await(t)
	}

	create("m2")
	create("m3")
	create("m1")
	watch.expect(t, "ADDED "+name+"@m2", "MODIFIED "+name+"@m1")
	resumed := byName.watchAfter(t, byName.await(t, name+"@m1"))
	remove("m3")
	remove("m1")
	remove("m2")
	for _, watch := range []*readWatch{watch, resumed} {
		// Each copy is Terminating before it goes.
		watch.expect(t, "MODIFIED "+name+"@m1", "MODIFIED "+name+"@m2", "MODIFIED "+name+"@m2", "DELETED "+name+"@m2")
	}
}

func TestWatchSeesAMemberLeaveAndJoinAsEvents(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	pods.add(t, "a@m1", "a@m3", "b@m3")
	list := pods.url().await(t, "a@m1", "a@m3", "b@m3")
	watch := pods.url().watchAfter(t, list)

	readLeave(t, "m3")
	watch.expect(t, "DELETED a@m3", "DELETED b@m3")
	harness.Must(t, fleet.Member("m3").Join(t.Context()))
	watch.expect(t, "ADDED a@m3", "ADDED b@m3")
	pods.add(t, "c@m1")
	watch.expect(t, "ADDED c@m1")
	pods.url().watchAfter(t, list).expect(t, "DELETED a@m3", "DELETED b@m3", "ADDED a@m3", "ADDED b@m3", "ADDED c@m1")
}

func TestClusterThatBecomesAnotherKeepsNothingOfTheOld(t *testing.T) {
	for _, how := range []string{"pointed elsewhere", "made again"} {
		t.Run(how, func(t *testing.T) {
			ctx, pods, alias := t.Context(), readPodKind(fleet.NewNamespace(t)), readAlias(t)
			m1, m2, user := fleet.Member("m1"), fleet.Member("m2"), fleet.User(harness.UniqueName(t))
			_, err := user.AllowScopes(ctx, "all")
			harness.Must(t, err)
			_, err = user.Allow(ctx, m1, pods.namespace, harness.Rule("list", "", "pods"))
			harness.Must(t, err)
			pods.add(t, "old@m1", "web@m1", "new@m2", "web@m2")
			inAlias := pods.url().with("labelSelector=fleetlens.io/cluster=" + alias)

			harness.Must(t, m1.Join(ctx, harness.As(alias)))
			inAlias.on(user.Config("all")).await(t, "old@"+alias, "web@"+alias)
			oldVersion := inAlias.await(t, "old@"+alias, "web@"+alias).Get("items.1.metadata.resourceVersion").Str
			informer, others := readPodInformer(t, pods.namespace), []string{"old@m1", "web@m1", "new@m2", "web@m2"}
			readAwaitKeys(t, informer, pods.namespace, append(others, "old@"+alias, "web@"+alias)...)

			if how == "made again" {
				harness.Must(t, fleet.Host.RemoveCluster(ctx, alias))
			}
			harness.Must(t, m2.Join(ctx, harness.As(alias)))
			now := inAlias.await(t, "new@"+alias, "web@"+alias)
			refused, err := inAlias.on(user.Config("all")).try(ctx)
			harness.Must(t, err)
			readEqual(t, "what a user of the old cluster alone sees", refused.names(), nil)
			readEqual(t, "web's UID", now.Get("items.1.metadata.uid").Str, pods.url().on(m2.Config).get(t).Get("items.1.metadata.uid").Str)
			readAwaitKeys(t, informer, pods.namespace, append(others, "new@"+alias, "web@"+alias)...)

			stale := admin.Kubectl("all").In(pods.namespace).Run(ctx, "label", "pod", "web@"+alias, "a=b", "--resource-version="+oldVersion)
			readContains(t, stale.Stderr, "(Conflict)")
		})
	}
}
