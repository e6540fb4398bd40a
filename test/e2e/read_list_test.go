package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

func TestListIsAnsweredWhileEveryMemberIsFrozen(t *testing.T) {
	pods, kubectl := readPodKind(fleet.NewNamespace(t)), admin.Kubectl("all")
	pods.add(t, "a@m1", "b@m2", "c@m3")
	pods.url().await(t, "a@m1", "b@m2", "c@m3")
	kubectl.Must(t, "get", "pods", "-A")

	for _, m := range fleet.Members {
		m.RecoverAfter(t)
		m.Relay.Freeze()
	}
	var got []string
	for line := range strings.Lines(kubectl.Must(t, "get", "pods", "-A", "--request-timeout=8s")) {
		if cells := strings.Fields(line); cells[0] == pods.namespace {
			got = append(got, cells[1]+"@"+cells[len(cells)-1])
		}
	}
	readEqual(t, "rows", got, []string{"a@m1", "b@m2", "c@m3"})
	for _, m := range fleet.Members {
		harness.Must(t, m.Relay.Heal())
	}
}

func TestListOfAFleetWithoutMembersIsEmptyAndWarns(t *testing.T) {
	for _, m := range fleet.Members {
		readLeave(t, m.Name)
	}
	// The host has Namespaces of its own.
	readPath("all", "/api/v1/namespaces").await(t)
	for _, kind := range []string{"namespaces", "pods", "deployments"} {
		harness.Eventually(t, func(ctx context.Context) error {
			result := admin.Kubectl("all").Run(ctx, "get", kind, "-A")
			if result.Code != 0 || result.Stdout != "" || !strings.Contains(result.Stderr, `Warning: scope "all" has no members`) {
				return fmt.Errorf("want no rows and a warning, got %s", result)
			}
			return nil
		})
	}
	readPath("all", "/api/v1/namespaces/default").awaitStatus(t, http.StatusNotFound, "default")
}

func TestListPagesComeFromOneSnapshot(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	pods.add(t, "a@m1", "b@m1", "b@m2", "b@m3", "c@m1", "d@m2", "d@m3", "e@m1", "f@m3")
	readLeave(t, "m2")
	want := []string{"a@m1", "b@m1", "b@m3", "c@m1", "d@m3", "e@m1", "f@m3"}
	pods.url().await(t, want...)
	first := pods.url().with("limit=2").get(t)

	harness.Must(t, fleet.Member("m2").Join(t.Context()))
	pods.label(t, "e@m1", "changed", "yes")
	pods.remove(t, "a@m1")
	pods.remove(t, "d@m3")
	pods.add(t, "aa@m3", "z@m1")
	pods.url().await(t, "aa@m3", "b@m1", "b@m2", "b@m3", "c@m1", "d@m2", "e@m1", "f@m3", "z@m1")

	got := first.names()
	for page := first; page.Get("metadata.continue").Str != ""; {
		readEqual(t, "the size of a page before the last", len(page.names()), 2)
		page = pods.url().with("limit=2&continue=" + page.Get("metadata.continue").Str).get(t)
		readEqual(t, "a page's version", page.version(), first.version())
		readEqual(t, "labels set since", page.Get("items.#.metadata.labels.changed").Raw, "[]")
		got = append(got, page.names()...)
	}
	readEqual(t, "pages", got, want)
}

func TestReadListAtAnExactVersion(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	pods.add(t, "a@m1", "b@m2")
	then := pods.url().await(t, "a@m1", "b@m2")
	pods.label(t, "b@m2", "changed", "yes")
	pods.remove(t, "a@m1")
	pods.add(t, "c@m2")
	pods.url().await(t, "b@m2", "c@m2")

	atThen := pods.url().with("resourceVersion=" + then.version())
	readEqual(t, "the exact list", atThen.with("resourceVersionMatch=Exact").get(t).Raw, then.Raw)
	readEqual(t, "a list not older than then", atThen.get(t).names(), []string{"b@m2", "c@m2"})
	pods.url().with("resourceVersion=5&resourceVersionMatch=Exact").awaitStatus(t, http.StatusGone, "list again")
}

func TestReadListHoldsTheMembersObjectsUnchanged(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	pods.put(t, "web@m2", `metadata: {annotations: {note: "<\"é\"\n\\>"}}, spec: {terminationGracePeriodSeconds: 2147483647, `+readContainers+`}`)
	var got, want corev1.PodList
	harness.Must(t, json.Unmarshal([]byte(pods.url().await(t, "web@m2").Raw), &got))
	harness.Must(t, json.Unmarshal([]byte(pods.url().on(fleet.Member("m2").Config).get(t).Raw), &want))

	readEqual(t, "the list's type", got.TypeMeta, want.TypeMeta)
	pod := &want.Items[0]
	pod.TypeMeta, pod.ResourceVersion, pod.Annotations[fleetv1alpha1.ClusterKey] = got.Items[0].TypeMeta, got.Items[0].ResourceVersion, "m2"
	readEqual(t, "the pod", got.Items[0].String(), pod.String())
}

func TestReadByTypedDynamicAndMetadataClients(t *testing.T) {
	ctx, pods, config := t.Context(), readPodKind(fleet.NewNamespace(t)), admin.Config("all")
	pods.add(t, "api@m1", "web@m2")
	pods.url().await(t, "api@m1", "web@m2")
	pods.url().awaitReviews(t)
	check := func(object runtime.Object, err error) string {
		t.Helper()
		harness.Must(t, err)
		if meta.IsListType(object) {
			items, err := meta.ExtractList(object)
			harness.Must(t, err)
			readEqual(t, fmt.Sprintf("the length of a %T", object), len(items), 2)
			object = items[len(items)-1]
		}
		got := object.(metav1.Object)
		return got.GetName() + "@" + got.GetAnnotations()[fleetv1alpha1.ClusterKey]
	}
	first := func(w watch.Interface, err error) (runtime.Object, error) {
		if err != nil {
			return nil, err
		}
		defer w.Stop()
		if event := <-w.ResultChan(); event.Type == watch.Added {
			return event.Object, nil
		}
		return nil, errors.New("the watch does not start with ADDED")
	}
	typed := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(pods.namespace)
	untyped := dynamic.NewForConfigOrDie(config).Resource(pods.gvr()).Namespace(pods.namespace)
	partial := metadata.NewForConfigOrDie(config).Resource(pods.gvr()).Namespace(pods.namespace)
	get, list := metav1.GetOptions{}, metav1.ListOptions{}
	want := []string{"web@m2", "web@m2", "api@m1"}
	readEqual(t, "typed", []string{check(typed.Get(ctx, "web", get)), check(typed.List(ctx, list)), check(first(typed.Watch(ctx, list)))}, want)
	readEqual(t, "dynamic", []string{check(untyped.Get(ctx, "web", get)), check(untyped.List(ctx, list)), check(first(untyped.Watch(ctx, list)))}, want)
	readEqual(t, "metadata", []string{check(partial.Get(ctx, "web", get)), check(partial.List(ctx, list)), check(first(partial.Watch(ctx, list)))}, want)
}

func TestReadMetadataAndTablesHoldOnlyWhatWasAskedFor(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	pods.add(t, "web@m1")
	pods.url().await(t, "web@m1")
	one := readPath("all", pods.url().path+"/web")
	tests := []struct {
		name       string
		url        readURL
		path, want string
	}{
		{"a list of metadata", pods.url().as(readAsMetadataList), "[kind,items.0.@keys]", `["PartialObjectMetadataList",["kind","apiVersion","metadata"]]`},
		{"one object's metadata", one.as(readAsMetadata), "[kind,@keys]", `["PartialObjectMetadata",["kind","apiVersion","metadata"]]`},
		{"a Table", pods.url().as(readAsTable), "[kind,rows.0.object.kind]", `["Table","PartialObjectMetadata"]`},
		{"a Table with objects", pods.url().as(readAsTable).with("includeObject=Object"), "[rows.0.object.spec.containers.0.name]", `["app"]`},
		{"a Table without", pods.url().as(readAsTable).with("includeObject=None"), "[rows.0.cells.0,rows.0.object]", `["web",null]`},
		{"a Table of one", one.as(readAsTable), "[rows.#,rows.0.cells.@reverse.0]", `[1,"m1"]`},
		{"a Table from the cache", one.as(readAsTable).with("resourceVersion=0"), "[rows.#,rows.0.cells.@reverse.0]", `[1,"m1"]`},
		{"a qualified Table", readPods("qualified", pods.namespace).as(readAsTable), "[rows.0.cells.0,rows.0.object.metadata.name]", `["web@m1","web@m1"]`},
	}
	for _, test := range tests {
		readEqual(t, test.name, test.url.get(t).Get(test.path).Raw, test.want)
	}
	pods.url().as("application/vnd.kubernetes.protobuf").awaitStatus(t, http.StatusNotAcceptable, "application/json")
}

func TestReadCompressesLargeListsForClientsThatAsk(t *testing.T) {
	pods, filler := readPodKind(fleet.NewNamespace(t)), strings.Repeat("x", 100<<10)
	for _, name := range []string{"a@m1", "b@m2", "c@m3"} {
		pods.put(t, name, "metadata: {annotations: {filler: "+filler+"}}, spec: {"+readContainers+"}")
	}
	large := pods.url().await(t, "a@m1", "b@m2", "c@m3")
	readEqual(t, "a large list is compressed", large.gzipped, true)
	readEqual(t, "its end is intact", large.Get("items.2.metadata.annotations.filler").Str == filler, true)
	readEqual(t, "a small list is compressed", pods.url().with("limit=1").get(t).gzipped, false)
}

func TestReadShowsANamespaceOnceAndNamesAMissingPod(t *testing.T) {
	namespace, kubectl := fleet.NewNamespace(t), admin.Kubectl("all")
	byName := readPath("all", "/api/v1/namespaces?fieldSelector=metadata.name="+namespace)
	for _, m := range fleet.Members {
		byName.with("labelSelector=fleetlens.io/cluster="+m.Name).await(t, namespace+"@"+m.Name)
	}
	readEqual(t, "get ns default", kubectl.Must(t, "get", "ns", "default", "-o", "name"), "namespace/default\n")
	for _, scope := range []string{"all", "qualified"} {
		names := admin.Kubectl(scope).Must(t, "get", "ns", "-o", "name", "--chunk-size=7")
		readEqual(t, "copies of a Namespace in "+scope, strings.Count(names, "namespace/"+namespace), 1)
		readEqual(t, "a qualified Namespace in "+scope, strings.Contains(names, "@"), false)
	}
	missing := kubectl.In(namespace).Run(t.Context(), "get", "pod", "nope")
	readEqual(t, "exit code", missing.Code, 1)
	readContains(t, missing.Stderr, `(NotFound): pods "nope" not found`)
}

func TestReadAndDeleteOfAwkwardNames(t *testing.T) {
	pods := readPodKind(fleet.NewNamespace(t))
	bindings := readKind{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", pods.namespace}
	pods.add(t, "proxy@m2")
	for _, name := range []string{"a::b@m2", "ops@example.com@m2", "ops@m1", "ops@m1@m2"} {
		bindings.put(t, name, "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}")
	}
	pods.url().await(t, "proxy@m2")
	bindings.url().await(t, "a::b@m2", "ops@m1", "ops@example.com@m2", "ops@m1@m2")

	kubectl := admin.Kubectl("all").In(pods.namespace)
	// The binding that is itself called ops@m1 is listed with its member, since ops@m1 means m1's ops.
	names := []string{"pod/proxy", "RoleBinding/a::b", "RoleBinding/ops@example.com", "RoleBinding/ops@m1@m2"}
	const show = `jsonpath={range .items[*]}{.metadata.name} in {.metadata.annotations.fleetlens\.io/cluster}, {end}`
	readEqual(t, "the list", kubectl.Must(t, "get", "pods,rolebindings", "-o", show), "proxy in m2, a::b in m2, ops in m1, ops@example.com in m2, ops@m1@m2 in m2, ")
	readEqual(t, "gets", kubectl.Must(t, append([]string{"get", "-o", show}, names...)...), "proxy in m2, a::b in m2, ops@example.com in m2, ops@m1@m2 in m2, ")
	kubectl.Must(t, append([]string{"delete"}, names...)...)
	pods.url().await(t)
	bindings.url().await(t, "ops@m1")
}

func TestReadOfAMembersOwnScopeIsLiveAndUnchanged(t *testing.T) {
	spare, m2 := readSpareKind(fleet.NewNamespace(t)), fleet.Member("m2")
	spare.add(t, "a@m1", "b@m2")
	own := spare.url().on(admin.Config("m2"))
	list := own.get(t)
	readEqual(t, "a kind that no registry selects", list.Get("items").Raw, spare.url().on(m2.Config).get(t).Get("items").Raw)
	spare.url().awaitStatus(t, http.StatusNotFound, "no ResourceRegistry selects limitranges")

	events := own.watchAfter(t, list)
	spare.add(t, "c@m1", "d@m2")
	events.expect(t, "ADDED d@") // with no annotation

	kubectl := admin.Kubectl("m2").In(spare.namespace)
	kubectl.Must(t, "create", "configmap", "made-here")
	_, err := m2.Client.CoreV1().ConfigMaps(spare.namespace).Get(t.Context(), "made-here", metav1.GetOptions{})
	harness.Must(t, err)
	readContains(t, kubectl.Must(t, "explain", "secret.type"), "FIELD: type")
	readContains(t, readPath("m2", "/version").get(t).Get("gitVersion").Str, "v"+m2.Version+".")
	readPath("m9", "/version").awaitStatus(t, http.StatusNotFound, "neither a scope nor a member")
}
