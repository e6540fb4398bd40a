package commands

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// tap is a way to a member that notes each request.
type tap struct {
	*rest.Config
	mu   sync.Mutex
	seen []string
}

// newTap's context may read everything. before, if set, sees each request first.
func newTap(t *testing.T, member string, before func(*http.Request)) *tap {
	m := fleet.Member(member)
	p := &tap{Config: m.ImpersonatorConfig()}
	p.Host = fixture.Front(t, m, func(_ http.ResponseWriter, req *http.Request) bool {
		p.mu.Lock()
		p.seen = append(p.seen, req.URL.RequestURI())
		p.mu.Unlock()
		if before != nil {
			before(req)
		}
		req.Header.Set("Impersonate-User", "fleetlens:tap")
		return false
	})
	harness.Must(t, m.Apply(t.Context(), `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: tap},
  roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: "fleetlens:tap"}]}`))
	return p
}

// take returns the requests since the last call that have a text in their URL.
func (p *tap) take(text string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	seen := p.seen
	p.seen = nil
	return slices.DeleteFunc(seen, func(uri string) bool { return !strings.Contains(uri, text) })
}

func TestLocalAsksMembersForNoMoreThanACommandNeeds(t *testing.T) {
	t.Parallel()
	m1, m2 := newTap(t, "m1", nil), newTap(t, "m2", nil)
	l := fixture.NewLaptop(t, map[string]*rest.Config{"m1": m1.Config, "m2": m2.Config})
	get := []string{"local", "--require-complete", "--", "kubectl", "get", "configmaps", "-n", l.Namespace}

	l.Run(0, append(get, "-l", "!absent"), "in-m1", "in-m2")
	lists := m2.take("/configmaps")
	if len(lists) != 1 || fixture.Lacks(lists[0], "/namespaces/"+l.Namespace+"/", "labelSelector=%21absent", "includeObject=Metadata") != nil {
		t.Errorf("m2 was asked %q, want one narrow list", lists)
	}
	l.Run(0, append(get, "--context", "m1"), "in-m1")
	l.Run(0, append(get, "in-m1@m1"), "in-m1")
	l.Run(0, append(get, "-l", "fleetlens.io/cluster=m1"), "in-m1")
	l.Run(0, []string{"search", "-k", "cm", "-n", l.Namespace, "-c", "m1"}, "in-m1")
	if asked := m2.take(""); len(asked) > 0 {
		t.Errorf("m2 was not picked, and was asked %q", asked)
	}
}

func TestLocalFirstListHasPagesVersionsAndAWatch(t *testing.T) {
	t.Parallel()
	l, ctx := fixture.NewLaptop(t, fixture.Contexts("m1", "m2")), t.Context()
	m1 := fleet.Member("m1").Kubectl().In(l.Namespace)
	for _, name := range []string{"changed", "gone", "reborn", "written"} {
		m1.Must(t, "create", "configmap", name)
	}
	l.Serve(nil)
	maps := kubernetes.NewForConfigOrDie(l.Config("all")).CoreV1().ConfigMaps(l.Namespace)
	first, err := maps.List(ctx, metav1.ListOptions{Limit: 2})
	harness.Must(t, err)

	m1.Must(t, "label", "configmap", "changed", "a=b")
	m1.Must(t, "delete", "configmap", "gone", "reborn")
	m1.Must(t, "create", "configmap", "reborn")
	m1.Must(t, "create", "configmap", "new")
	listed, names := map[string]*corev1.ConfigMap{}, []string{}
	for page := first; ; {
		fixture.Equal(t, "a page's version", page.ResourceVersion, first.ResourceVersion)
		for _, item := range page.Items {
			listed[item.Name], names = &item, append(names, item.Name)
		}
		if page.Continue == "" {
			break
		}
		page, err = maps.List(ctx, metav1.ListOptions{Limit: 2, Continue: page.Continue})
		harness.Must(t, err)
	}
	slices.Sort(names)
	fixture.Equal(t, "the pages", names, []string{"changed", "gone", "in-m1", "in-m2", "reborn", "written"})

	watch, err := maps.Watch(ctx, metav1.ListOptions{ResourceVersion: first.ResourceVersion, TimeoutSeconds: new(int64(60))})
	harness.Must(t, err)
	defer watch.Stop()
	if _, err := maps.Update(ctx, listed["changed"], metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("writing an outdated object: %v", err)
	}
	listed["written"].Data = map[string]string{"a": "b"}
	_, err = maps.Update(ctx, listed["written"], metav1.UpdateOptions{})
	harness.Must(t, err)
	var events []string
	for event := range watch.ResultChan() {
		object, isMap := event.Object.(*corev1.ConfigMap)
		if !isMap {
			t.Fatalf("the watch ended with %+v", event.Object)
		}
		if events = append(events, fmt.Sprint(object.Name, " ", event.Type)); object.Name == "written" {
			break
		}
	}
	slices.SortStableFunc(events, func(a, b string) int { return strings.Compare(a[:3], b[:3]) })
	fixture.Equal(t, "the events", events, []string{"changed MODIFIED", "gone DELETED", "new ADDED", "reborn DELETED", "reborn ADDED", "written MODIFIED"})
}

func TestOnlyKubectlGetsTableRowsWithoutManagedFields(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, fixture.Contexts("m1"))
	fixture.AddPods(t, "m1", l.Namespace, "web")
	l.Serve(nil)
	for _, server := range []*rest.Config{l.Config("all"), admin.Config("all")} {
		for _, agent := range []string{"kubectl/v1.34.0", "k9s/v0.50", "kubectl/v1.34.0"} {
			config := rest.CopyConfig(server)
			config.UserAgent = agent
			for _, include := range []string{"Metadata", "Object"} {
				body, err := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient().Get().Namespace(l.Namespace).Resource("pods").
					Param("includeObject", include).SetHeader("Accept", fixture.AsTable).DoRaw(t.Context())
				harness.Must(t, err)
				fixture.Contains(t, string(body), `"name":"web"`)
				fixture.Equal(t, agent+" has managedFields with "+include, strings.Contains(string(body), "managedFields"), agent[1] == '9' || include == "Object")
			}
		}
	}
}

func TestKubectlGetsAllPagesAtOnceUnlessItAsksForAnotherSize(t *testing.T) {
	t.Parallel()
	l := fixture.NewLaptop(t, fixture.Contexts("m1"))
	for i := range 501 {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("l", i)}}
		_, err := fleet.Member("m1").Client.CoordinationV1().Leases(l.Namespace).Create(t.Context(), lease, metav1.CreateOptions{})
		harness.Must(t, err)
	}
	for size, pages := range map[string]int{"500": 1, "200": 3} {
		p := l.Run(0, []string{"local", "--", "kubectl", "get", "leases", "-n", l.Namespace, "--no-headers", "-v=6", "--chunk-size", size})
		fixture.Equal(t, "rows", strings.Count(p.Out.String(), "\n"), 501)
		fixture.Equal(t, "pages of "+size, strings.Count(p.Errors(), "/leases?"), pages)
	}
}
