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
	pods, kubectl := PodKind(fleet.NewNamespace(t)), admin.Kubectl("all")
	pods.Add(t, "a@m1", "b@m2", "c@m3")
	pods.URL().Await(t, "a@m1", "b@m2", "c@m3")
	kubectl.Must(t, "get", "pods", "-A")

	for _, m := range fleet.Members {
		m.RecoverAfter(t)
		m.Relay.Freeze()
	}
	var got []string
	for line := range strings.Lines(kubectl.Must(t, "get", "pods", "-A", "--request-timeout=8s")) {
		if cells := strings.Fields(line); cells[0] == pods.Namespace {
			got = append(got, cells[1]+"@"+cells[len(cells)-1])
		}
	}
	Equal(t, "rows", got, []string{"a@m1", "b@m2", "c@m3"})
	for _, m := range fleet.Members {
		harness.Must(t, m.Relay.Heal())
	}
}

func TestListOfAFleetWithoutMembersIsEmptyAndWarns(t *testing.T) {
	for _, m := range fleet.Members {
		readLeave(t, m.Name)
	}
	// The host has Namespaces of its own.
	ScopeURL("all", "/api/v1/namespaces").Await(t)
	for _, kind := range []string{"namespaces", "pods", "deployments"} {
		harness.Eventually(t, func(ctx context.Context) error {
			result := admin.Kubectl("all").Run(ctx, "get", kind, "-A")
			if result.Code != 0 || result.Stdout != "" || !strings.Contains(result.Stderr, `Warning: scope "all" has no members`) {
				return fmt.Errorf("want no rows and a warning, got %s", result)
			}
			return nil
		})
	}
	ScopeURL("all", "/api/v1/namespaces/default").AwaitStatus(t, http.StatusNotFound, "default")
}

func TestListPagesComeFromOneSnapshot(t *testing.T) {
	pods := PodKind(fleet.NewNamespace(t))
	pods.Add(t, "a@m1", "b@m1", "b@m2", "b@m3", "c@m1", "d@m2", "d@m3", "e@m1", "f@m3")
	readLeave(t, "m2")
	want := []string{"a@m1", "b@m1", "b@m3", "c@m1", "d@m3", "e@m1", "f@m3"}
	pods.URL().Await(t, want...)
	first := pods.URL().With("limit=2").Get(t)

	harness.Must(t, fleet.Member("m2").Join(t.Context()))
	pods.Label(t, "e@m1", "changed", "yes")
	pods.Remove(t, "a@m1")
	pods.Remove(t, "d@m3")
	pods.Add(t, "aa@m3", "z@m1")
	pods.URL().Await(t, "aa@m3", "b@m1", "b@m2", "b@m3", "c@m1", "d@m2", "e@m1", "f@m3", "z@m1")

	got := first.Names()
	for page := first; page.Get("metadata.continue").Str != ""; {
		Equal(t, "the size of a page before the last", len(page.Names()), 2)
		page = pods.URL().With("limit=2&continue=" + page.Get("metadata.continue").Str).Get(t)
		Equal(t, "a page's version", page.Version(), first.Version())
		Equal(t, "labels set since", page.Get("items.#.metadata.labels.changed").Raw, "[]")
		got = append(got, page.Names()...)
	}
	Equal(t, "pages", got, want)
}

func TestReadListAtAnExactVersion(t *testing.T) {
	pods := PodKind(fleet.NewNamespace(t))
	pods.Add(t, "a@m1", "b@m2")
	then := pods.URL().Await(t, "a@m1", "b@m2")
	pods.Label(t, "b@m2", "changed", "yes")
	pods.Remove(t, "a@m1")
	pods.Add(t, "c@m2")
	pods.URL().Await(t, "b@m2", "c@m2")

	atThen := pods.URL().With("resourceVersion=" + then.Version())
	Equal(t, "the exact list", atThen.With("resourceVersionMatch=Exact").Get(t).Raw, then.Raw)
	Equal(t, "a list not older than then", atThen.Get(t).Names(), []string{"b@m2", "c@m2"})
	pods.URL().With("resourceVersion=5&resourceVersionMatch=Exact").AwaitStatus(t, http.StatusGone, "list again")
}

func TestReadListHoldsTheMembersObjectsUnchanged(t *testing.T) {
	pods := PodKind(fleet.NewNamespace(t))
	pods.Put(t, "web@m2", `metadata: {annotations: {note: "<\"é\"\n\\>"}}, spec: {terminationGracePeriodSeconds: 2147483647, `+Containers+`}`)
	var got, want corev1.PodList
	harness.Must(t, json.Unmarshal([]byte(pods.URL().Await(t, "web@m2").Raw), &got))
	harness.Must(t, json.Unmarshal([]byte(pods.URL().On(fleet.Member("m2").Config).Get(t).Raw), &want))

	Equal(t, "the list's type", got.TypeMeta, want.TypeMeta)
	pod := &want.Items[0]
	pod.TypeMeta, pod.ResourceVersion, pod.Annotations[fleetv1alpha1.ClusterKey] = got.Items[0].TypeMeta, got.Items[0].ResourceVersion, "m2"
	Equal(t, "the pod", got.Items[0].String(), pod.String())
}

func TestReadByTypedDynamicAndMetadataClients(t *testing.T) {
	ctx, pods, config := t.Context(), PodKind(fleet.NewNamespace(t)), admin.Config("all")
	pods.Add(t, "api@m1", "web@m2")
	pods.URL().Await(t, "api@m1", "web@m2")
	pods.URL().AwaitReviews(t)
	check := func(object runtime.Object, err error) string {
		t.Helper()
		harness.Must(t, err)
		if meta.IsListType(object) {
			items, err := meta.ExtractList(object)
			harness.Must(t, err)
			Equal(t, fmt.Sprintf("the length of a %T", object), len(items), 2)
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
	Equal(t, "typed", []string{check(typed.Get(ctx, "web", get)), check(typed.List(ctx, list)), check(first(typed.Watch(ctx, list)))}, want)
	Equal(t, "dynamic", []string{check(untyped.Get(ctx, "web", get)), check(untyped.List(ctx, list)), check(first(untyped.Watch(ctx, list)))}, want)
	Equal(t, "metadata", []string{check(partial.Get(ctx, "web", get)), check(partial.List(ctx, list)), check(first(partial.Watch(ctx, list)))}, want)
}

func TestReadMetadataAndTablesHoldOnlyWhatWasAskedFor(t *testing.T) {
	pods := PodKind(fleet.NewNamespace(t))
	pods.Add(t, "web@m1")
	pods.URL().Await(t, "web@m1")
	one := ScopeURL("all", pods.URL().Path+"/web")
	tests := []struct {
		name       string
		url        URL
		path, want string
	}{
		{"a list of metadata", pods.URL().As(AsMetadataList), "[kind,items.0.@keys]", `["PartialObjectMetadataList",["kind","apiVersion","metadata"]]`},
		{"one object's metadata", one.As(AsMetadata), "[kind,@keys]", `["PartialObjectMetadata",["kind","apiVersion","metadata"]]`},
		{"a Table", pods.URL().As(AsTable), "[kind,rows.0.object.kind]", `["Table","PartialObjectMetadata"]`},
		{"a Table with objects", pods.URL().As(AsTable).With("includeObject=Object"), "[rows.0.object.spec.containers.0.name]", `["app"]`},
		{"a Table without", pods.URL().As(AsTable).With("includeObject=None"), "[rows.0.cells.0,rows.0.object]", `["web",null]`},
		{"a Table of one", one.As(AsTable), "[rows.#,rows.0.cells.@reverse.0]", `[1,"m1"]`},
		{"a Table from the cache", one.As(AsTable).With("resourceVersion=0"), "[rows.#,rows.0.cells.@reverse.0]", `[1,"m1"]`},
		{"a qualified Table", PodsURL("qualified", pods.Namespace).As(AsTable), "[rows.0.cells.0,rows.0.object.metadata.name]", `["web@m1","web@m1"]`},
	}
	for _, test := range tests {
		Equal(t, test.name, test.url.Get(t).Get(test.path).Raw, test.want)
	}
	pods.URL().As("application/vnd.kubernetes.protobuf").AwaitStatus(t, http.StatusNotAcceptable, "application/json")
}

func TestReadCompressesLargeListsForClientsThatAsk(t *testing.T) {
	pods, filler := PodKind(fleet.NewNamespace(t)), strings.Repeat("x", 100<<10)
	for _, name := range []string{"a@m1", "b@m2", "c@m3"} {
		pods.Put(t, name, "metadata: {annotations: {filler: "+filler+"}}, spec: {"+Containers+"}")
	}
	large := pods.URL().Await(t, "a@m1", "b@m2", "c@m3")
	Equal(t, "a large list is compressed", large.Gzipped, true)
	Equal(t, "its end is intact", large.Get("items.2.metadata.annotations.filler").Str == filler, true)
	Equal(t, "a small list is compressed", pods.URL().With("limit=1").Get(t).Gzipped, false)
}

func TestReadShowsANamespaceOnceAndNamesAMissingPod(t *testing.T) {
	namespace, kubectl := fleet.NewNamespace(t), admin.Kubectl("all")
	byName := ScopeURL("all", "/api/v1/namespaces?fieldSelector=metadata.name="+namespace)
	for _, m := range fleet.Members {
		byName.With("labelSelector=fleetlens.io/cluster="+m.Name).Await(t, namespace+"@"+m.Name)
	}
	Equal(t, "get ns default", kubectl.Must(t, "get", "ns", "default", "-o", "name"), "namespace/default\n")
	for _, scope := range []string{"all", "qualified"} {
		names := admin.Kubectl(scope).Must(t, "get", "ns", "-o", "name", "--chunk-size=7")
		Equal(t, "copies of a Namespace in "+scope, strings.Count(names, "namespace/"+namespace), 1)
		Equal(t, "a qualified Namespace in "+scope, strings.Contains(names, "@"), false)
	}
	missing := kubectl.In(namespace).Run(t.Context(), "get", "pod", "nope")
	Equal(t, "exit code", missing.Code, 1)
	Contains(t, missing.Stderr, `(NotFound): pods "nope" not found`)
}

func TestReadAndDeleteOfAwkwardNames(t *testing.T) {
	pods := PodKind(fleet.NewNamespace(t))
	bindings := Kind{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Resource: "rolebindings", Namespace: pods.Namespace}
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
	Equal(t, "the list", kubectl.Must(t, "get", "pods,rolebindings", "-o", show), "proxy in m2, a::b in m2, ops in m1, ops@example.com in m2, ops@m1@m2 in m2, ")
	Equal(t, "gets", kubectl.Must(t, append([]string{"get", "-o", show}, names...)...), "proxy in m2, a::b in m2, ops@example.com in m2, ops@m1@m2 in m2, ")
	kubectl.Must(t, append([]string{"delete"}, names...)...)
	pods.URL().Await(t)
	bindings.URL().Await(t, "ops@m1")
}

func TestReadOfAMembersOwnScopeIsLiveAndUnchanged(t *testing.T) {
	spare, m2 := SpareKind(fleet.NewNamespace(t)), fleet.Member("m2")
	spare.Add(t, "a@m1", "b@m2")
	own := spare.URL().On(admin.Config("m2"))
	list := own.Get(t)
	Equal(t, "a kind that no registry selects", list.Get("items").Raw, spare.URL().On(m2.Config).Get(t).Get("items").Raw)
	spare.URL().AwaitStatus(t, http.StatusNotFound, "no ResourceRegistry selects limitranges")

	events := own.WatchAfter(t, list)
	spare.Add(t, "c@m1", "d@m2")
	events.Expect(t, "ADDED d@") // with no annotation

	kubectl := admin.Kubectl("m2").In(spare.Namespace)
	kubectl.Must(t, "create", "configmap", "made-here")
	_, err := m2.Client.CoreV1().ConfigMaps(spare.Namespace).Get(t.Context(), "made-here", metav1.GetOptions{})
	harness.Must(t, err)
	Contains(t, kubectl.Must(t, "explain", "secret.type"), "FIELD: type")
	Contains(t, ScopeURL("m2", "/version").Get(t).Get("gitVersion").Str, "v"+m2.Version+".")
	ScopeURL("m9", "/version").AwaitStatus(t, http.StatusNotFound, "neither a scope nor a member")
}
