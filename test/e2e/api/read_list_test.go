package api

import (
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
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestReadListAtAnExactVersion(t *testing.T) {
	t.Parallel()
	pods := fixture.PodKind(fleet.NewNamespace(t))
	pods.Add(t, "a@m1", "b@m2")
	then := pods.URL().Await(t, "a@m1", "b@m2")
	pods.Label(t, "b@m2", "changed", "yes")
	pods.Remove(t, "a@m1")
	pods.Add(t, "c@m2")
	pods.URL().Await(t, "b@m2", "c@m2")

	atThen := pods.URL().With("resourceVersion=" + then.Version())
	fixture.Equal(t, "the exact list", atThen.With("resourceVersionMatch=Exact").Get(t).Raw, then.Raw)
	fixture.Equal(t, "a list not older than then", atThen.Get(t).Names(), []string{"b@m2", "c@m2"})
	pods.URL().With("resourceVersion=5&resourceVersionMatch=Exact").AwaitStatus(t, http.StatusGone, "list again")
}

func TestReadListHoldsTheMembersObjectsUnchanged(t *testing.T) {
	t.Parallel()
	pods := fixture.PodKind(fleet.NewNamespace(t))
	pods.Put(t, "web@m2", `metadata: {annotations: {note: "<\"é\"\n\\>"}}, spec: {terminationGracePeriodSeconds: 2147483647, `+fixture.Containers+`}`)
	var got, want corev1.PodList
	harness.Must(t, json.Unmarshal([]byte(pods.URL().Await(t, "web@m2").Raw), &got))
	harness.Must(t, json.Unmarshal([]byte(pods.URL().On(fleet.Member("m2").Config).Get(t).Raw), &want))

	fixture.Equal(t, "the list's type", got.TypeMeta, want.TypeMeta)
	pod := &want.Items[0]
	pod.TypeMeta, pod.ResourceVersion, pod.Annotations[fleetv1alpha1.ClusterKey] = got.Items[0].TypeMeta, got.Items[0].ResourceVersion, "m2"
	fixture.Equal(t, "the pod", got.Items[0].String(), pod.String())
}

func TestReadByTypedDynamicAndMetadataClients(t *testing.T) {
	t.Parallel()
	ctx, pods, config := t.Context(), fixture.PodKind(fleet.NewNamespace(t)), admin.Config("all")
	pods.Add(t, "api@m1", "web@m2")
	pods.URL().Await(t, "api@m1", "web@m2")
	pods.URL().AwaitReviews(t)
	check := func(object runtime.Object, err error) string {
		t.Helper()
		harness.Must(t, err)
		if meta.IsListType(object) {
			items, err := meta.ExtractList(object)
			harness.Must(t, err)
			fixture.Equal(t, fmt.Sprintf("the length of a %T", object), len(items), 2)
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
	typed := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(pods.Namespace)
	untyped := dynamic.NewForConfigOrDie(config).Resource(pods.GVR()).Namespace(pods.Namespace)
	partial := metadata.NewForConfigOrDie(config).Resource(pods.GVR()).Namespace(pods.Namespace)
	get, list := metav1.GetOptions{}, metav1.ListOptions{}
	want := []string{"web@m2", "web@m2", "api@m1"}
	fixture.Equal(t, "typed", []string{check(typed.Get(ctx, "web", get)), check(typed.List(ctx, list)), check(first(typed.Watch(ctx, list)))}, want)
	fixture.Equal(t, "dynamic", []string{check(untyped.Get(ctx, "web", get)), check(untyped.List(ctx, list)), check(first(untyped.Watch(ctx, list)))}, want)
	fixture.Equal(t, "metadata", []string{check(partial.Get(ctx, "web", get)), check(partial.List(ctx, list)), check(first(partial.Watch(ctx, list)))}, want)
}

func TestReadMetadataAndTablesHoldOnlyWhatWasAskedFor(t *testing.T) {
	t.Parallel()
	pods := fixture.PodKind(fleet.NewNamespace(t))
	pods.Add(t, "web@m1")
	pods.URL().Await(t, "web@m1")
	one := fixture.ScopeURL("all", pods.URL().Path+"/web")
	tests := []struct {
		name       string
		url        fixture.URL
		path, want string
	}{
		{"a list of metadata", pods.URL().As(fixture.AsMetadataList), "[kind,items.0.@keys]", `["PartialObjectMetadataList",["kind","apiVersion","metadata"]]`},
		{"one object's metadata", one.As(fixture.AsMetadata), "[kind,@keys]", `["PartialObjectMetadata",["kind","apiVersion","metadata"]]`},
		{"a Table", pods.URL().As(fixture.AsTable), "[kind,rows.0.object.kind]", `["Table","PartialObjectMetadata"]`},
		{"a Table with objects", pods.URL().As(fixture.AsTable).With("includeObject=Object"), "[rows.0.object.spec.containers.0.name]", `["app"]`},
		{"a Table without", pods.URL().As(fixture.AsTable).With("includeObject=None"), "[rows.0.cells.0,rows.0.object]", `["web",null]`},
		{"a Table of one", one.As(fixture.AsTable), "[rows.#,rows.0.cells.@reverse.0]", `[1,"m1"]`},
		{"a Table from the cache", one.As(fixture.AsTable).With("resourceVersion=0"), "[rows.#,rows.0.cells.@reverse.0]", `[1,"m1"]`},
		{"a qualified Table", fixture.PodsURL("qualified", pods.Namespace).As(fixture.AsTable), "[rows.0.cells.0,rows.0.object.metadata.name]", `["web@m1","web@m1"]`},
	}
	for _, test := range tests {
		fixture.Equal(t, test.name, test.url.Get(t).Get(test.path).Raw, test.want)
	}
	pods.URL().As("application/vnd.kubernetes.protobuf").AwaitStatus(t, http.StatusNotAcceptable, "application/json")
}

func TestReadCompressesLargeListsForClientsThatAsk(t *testing.T) {
	t.Parallel()
	pods, filler := fixture.PodKind(fleet.NewNamespace(t)), strings.Repeat("x", 100<<10)
	for _, name := range []string{"a@m1", "b@m2", "c@m3"} {
		pods.Put(t, name, "metadata: {annotations: {filler: "+filler+"}}, spec: {"+fixture.Containers+"}")
	}
	large := pods.URL().Await(t, "a@m1", "b@m2", "c@m3")
	fixture.Equal(t, "a large list is compressed", large.Gzipped, true)
	fixture.Equal(t, "its end is intact", large.Get("items.2.metadata.annotations.filler").Str == filler, true)
	fixture.Equal(t, "a small list is compressed", pods.URL().With("limit=1").Get(t).Gzipped, false)
}

func TestReadShowsANamespaceOnceAndNamesAMissingPod(t *testing.T) {
	t.Parallel()
	namespace, kubectl := fleet.NewNamespace(t), admin.Kubectl("all")
	byName := fixture.ScopeURL("all", "/api/v1/namespaces?fieldSelector=metadata.name="+namespace)
	for _, m := range fleet.Members {
		byName.With("labelSelector=fleetlens.io/cluster="+m.Name).Await(t, namespace+"@"+m.Name)
	}
	fixture.Equal(t, "get ns default", kubectl.Must(t, "get", "ns", "default", "-o", "name"), "namespace/default\n")
	for _, scope := range []string{"all", "qualified"} {
		names := admin.Kubectl(scope).Must(t, "get", "ns", "-o", "name", "--chunk-size=7")
		fixture.Equal(t, "copies of a Namespace in "+scope, strings.Count(names, "namespace/"+namespace), 1)
		fixture.Equal(t, "a qualified Namespace in "+scope, strings.Contains(names, "@"), false)
	}
	missing := kubectl.In(namespace).Run(t.Context(), "get", "pod", "nope")
	fixture.Equal(t, "exit code", missing.Code, 1)
	fixture.Contains(t, missing.Stderr, `(NotFound): pods "nope" not found`)
}

func TestReadAndDeleteOfAwkwardNames(t *testing.T) {
	t.Parallel()
	pods := fixture.PodKind(fleet.NewNamespace(t))
	bindings := fixture.Kind{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Resource: "rolebindings", Namespace: pods.Namespace}
	pods.Add(t, "proxy@m2")
	for _, name := range []string{"a::b@m2", "ops@example.com@m2", "ops@m1", "ops@m1@m2"} {
		bindings.Put(t, name, "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}")
	}
	pods.URL().Await(t, "proxy@m2")
	bindings.URL().Await(t, "a::b@m2", "ops@m1", "ops@example.com@m2", "ops@m1@m2")

	kubectl := admin.Kubectl("all").In(pods.Namespace)
	// The binding that is itself called ops@m1 is listed with its member, since ops@m1 means m1's ops.
	names := []string{"pod/proxy", "RoleBinding/a::b", "RoleBinding/ops@example.com", "RoleBinding/ops@m1@m2"}
	const show = `jsonpath={range .items[*]}{.metadata.name} in {.metadata.annotations.fleetlens\.io/cluster}, {end}`
	fixture.Equal(t, "the list", kubectl.Must(t, "get", "pods,rolebindings", "-o", show), "proxy in m2, a::b in m2, ops in m1, ops@example.com in m2, ops@m1@m2 in m2, ")
	fixture.Equal(t, "gets", kubectl.Must(t, append([]string{"get", "-o", show}, names...)...), "proxy in m2, a::b in m2, ops@example.com in m2, ops@m1@m2 in m2, ")
	kubectl.Must(t, append([]string{"delete"}, names...)...)
	pods.URL().Await(t)
	bindings.URL().Await(t, "ops@m1")
}

func TestReadOfAMembersOwnScopeIsLiveAndUnchanged(t *testing.T) {
	t.Parallel()
	spare, m2 := fixture.SpareKind(fleet.NewNamespace(t)), fleet.Member("m2")
	spare.Add(t, "a@m1", "b@m2")
	own := spare.URL().On(admin.Config("m2"))
	list := own.Get(t)
	fixture.Equal(t, "a kind that no registry selects", list.Get("items").Raw, spare.URL().On(m2.Config).Get(t).Get("items").Raw)
	spare.URL().AwaitStatus(t, http.StatusNotFound, "no ResourceRegistry selects limitranges")

	events := own.WatchAfter(t, list)
	spare.Add(t, "c@m1", "d@m2")
	events.Expect(t, "ADDED d@") // with no annotation

	kubectl := admin.Kubectl("m2").In(spare.Namespace)
	kubectl.Must(t, "create", "configmap", "made-here")
	_, err := m2.Client.CoreV1().ConfigMaps(spare.Namespace).Get(t.Context(), "made-here", metav1.GetOptions{})
	harness.Must(t, err)
	fixture.Contains(t, kubectl.Must(t, "explain", "secret.type"), "FIELD: type")
	fixture.Contains(t, fixture.ScopeURL("m2", "/version").Get(t).Get("gitVersion").Str, "v"+m2.Version+".")
	fixture.ScopeURL("m9", "/version").AwaitStatus(t, http.StatusNotFound, "neither a scope nor a member")
}
