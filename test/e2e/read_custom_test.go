package e2e

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
)

func TestCustomKindIsFollowedAsMembersGainAndLoseIt(t *testing.T) {
	t.Parallel()
	widgets := WidgetKind(t, fleet.NewNamespace(t))
	registry, v1 := Register(t, widgets.Selector()), CRDVersion("v1", true, "")
	widgets.AwaitDiscovery(t, false)

	widgets.Define(t, "m1", v1, "")
	widgets.Add(t, "a@m1")
	list := widgets.URL().Await(t, "a@m1")
	Equal(t, "warnings about members without the kind", list.Warnings, "")
	widgets.AwaitDiscovery(t, true)
	AwaitHost(t, "resourceregistries", registry, "status.selectors.0.[synced,missing]", `[["m1"],["m2","m3"]]`)
	harness.Eventually(t, func(ctx context.Context) error {
		result := admin.Kubectl("all").Run(ctx, "explain", "widgets.spec.color", "--api-version="+widgets.APIVersion)
		if !strings.Contains(result.Stdout, "What it is painted.") {
			return fmt.Errorf("want the CRD's description, got %s", result)
		}
		return nil
	})
	watch := widgets.URL().WatchAfter(t, list)

	widgets.Define(t, "m2", v1, "")
	widgets.Add(t, "b@m2")
	watch.Expect(t, "ADDED b@m2")
	widgets.URL().Await(t, "a@m1", "b@m2")

	CRDKind.Remove(t, widgets.CRD("m1"))
	watch.Expect(t, "DELETED a@m1")
	AwaitHost(t, "resourceregistries", registry, "status.selectors.0.[synced,missing]", `[["m2"],["m1","m3"]]`)
	Equal(t, "warnings once m1 has lost the kind", widgets.URL().Await(t, "b@m2").Warnings, "")

	CRDKind.Remove(t, widgets.CRD("m2"))
	watch.Expect(t, "DELETED b@m2")
	widgets.AwaitDiscovery(t, false)
}

func TestCustomKindThatDiffersBetweenMembers(t *testing.T) {
	t.Parallel()
	v1 := WidgetKind(t, fleet.NewNamespace(t))
	beta := v1.InVersion("v1beta1")
	const color, size = "{name: Color, type: string, jsonPath: .spec.color}", "{name: Size, type: integer, jsonPath: .spec.size}"
	v1.Define(t, "m1", CRDVersion("v1beta1", false, "")+","+CRDVersion("v1", true,
		"additionalPrinterColumns: ["+color+","+size+"], selectableFields: [{jsonPath: .spec.color}, {jsonPath: .spec.size}]"), "")
	v1.Define(t, "m2", CRDVersion("v1", true, "additionalPrinterColumns: ["+size+"], selectableFields: [{jsonPath: .spec.size}]"), "")
	v1.Put(t, "a@m1", "spec: {color: red, size: 1}")
	v1.Put(t, "b@m1", "spec: {size: 2}")
	v1.Put(t, "c@m2", "spec: {color: red, size: 2}")
	Register(t, v1.Selector(), beta.Selector())

	Equal(t, "warnings of v1", v1.URL().Await(t, "a@m1", "b@m1", "c@m2").Warnings, "")
	old := beta.URL().Await(t, "a@m1", "b@m1")
	Equal(t, "the objects' version", old.Get("items.0.apiVersion").Str, beta.APIVersion)
	Contains(t, old.Warnings, "cluster m2 is left out", "as v1, not v1beta1")
	Equal(t, "versions", ScopeURL("all", "/apis/"+v1.GVR().Group).Get(t).Get("versions.#.version").Raw, `["v1","v1beta1"]`)

	Equal(t, "rows", v1.URL().As(AsTable).Get(t).Get("[columnDefinitions.#.name,rows.#.cells]").Raw,
		`[["Name","Color","Size","Cluster"],[["a","red",1,"m1"],["b",null,2,"m1"],["c",null,2,"m2"]]]`)

	v1.URL().With("fieldSelector=spec.size=2").Await(t, "b@m1", "c@m2")
	v1.URL().With("fieldSelector=spec.color=").Await(t, "b@m1")
	Contains(t, v1.URL().With("fieldSelector=spec.color=red").Await(t, "a@m1").Warnings, "by spec.color are left out: m2")
	beta.URL().With("fieldSelector=spec.size=2").AwaitStatus(t, http.StatusBadRequest, "field label not supported: spec.size")
}

// readServe runs a server on loopback that a member trusts, and returns its port and the bundle for that.
func readServe(t *testing.T, m *harness.Member, name string, handler http.HandlerFunc) (port int, caBundle string) {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{m.CA.Serving(name).TLS()}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port, base64.StdEncoding.EncodeToString(m.CA.Bundle)
}

func TestCustomObjectsOutlastANewColumnAndABrokenWebhook(t *testing.T) {
	m1, stored := fleet.Member("m1"), WidgetKind(t, fleet.NewNamespace(t))
	m1.RecoverAfter(t)
	served, pods := stored.InVersion("v2"), PodKind(stored.Namespace)
	versions := func(more string) string {
		return CRDVersion("v1", true, "") + "," + CRDVersion("v2", false, more)
	}
	stored.Define(t, "m1", versions(""), "")
	stored.Put(t, "a@m1", "spec: {color: red}")
	Register(t, served.Selector())
	watch := served.URL().WatchAfter(t, served.URL().Await(t, "a@m1"))

	withColumn := versions("additionalPrinterColumns: [{name: Color, type: string, jsonPath: .spec.color}]")
	stored.Define(t, "m1", withColumn, "")
	harness.Eventually(t, func(ctx context.Context) error {
		table, err := served.URL().As(AsTable).Try(ctx)
		if Equal(t, "objects", table.Names(), []string{"a@m1"}); err == nil && table.Get("rows.0.cells").Raw != `["a","red","m1"]` {
			err = fmt.Errorf("the new column has not come: %s", table.Raw)
		}
		return err
	})

	port, bundle := readServe(t, m1, "webhook", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	stored.Define(t, "m1", withColumn, fmt.Sprintf(
		`conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:%d", caBundle: %s}}}`, port, bundle))
	AwaitHost(t, "clusters", "m1", `status.conditions.#(type=="Synced").message`, "conversion webhook")
	during := served.URL().Get(t)
	Equal(t, "objects while the webhook is down", during.Names(), []string{"a@m1"})
	Contains(t, during.Warnings, "the data of cluster m1 is", "conversion webhook")
	pods.Add(t, "web@m1")
	Equal(t, "warnings of another kind", pods.URL().Await(t, "web@m1").Warnings, "")

	stored.Define(t, "m1", withColumn, "conversion: {strategy: None}")
	stored.Add(t, "b@m1")
	watch.Expect(t, "ADDED b@m1")
}

func TestAPIWithoutWatchIsAskedLiveAndMerged(t *testing.T) {
	namespace := fleet.NewNamespace(t)
	usage := Kind{APIVersion: "metrics.k8s.io/v1beta1", Kind: "PodMetrics", Resource: "pods", Namespace: namespace}
	root := "/apis/" + usage.APIVersion
	var requests atomic.Int64
	for name, cpu := range map[string]string{"m1": "100m", "m2": "200m"} {
		item := fmt.Sprintf(`"metadata":{"name":"web","namespace":%q},"window":"10s","containers":[{"name":"app","usage":{"cpu":%q,"memory":"1Mi"}}]`, namespace, cpu)
		port, bundle := readServe(t, fleet.Member(name), "metrics."+namespace+".svc", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if strings.Contains(r.URL.Path, "/pods") {
				requests.Add(1)
			}
			switch r.URL.Path {
			case root:
				fmt.Fprintf(w, `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":%q,
					"resources":[{"name":"pods","singularName":"","namespaced":true,"kind":"PodMetrics","verbs":["get","list"]}]}`, usage.APIVersion)
			case usage.URL().Path:
				fmt.Fprintf(w, `{"kind":"PodMetricsList","apiVersion":%q,"metadata":{},"items":[{%s}]}`, usage.APIVersion, item)
			case usage.URL().Path + "/web":
				fmt.Fprintf(w, `{"kind":"PodMetrics","apiVersion":%q,%s}`, usage.APIVersion, item)
			default:
				w.WriteHeader(http.StatusNotFound)
			}
		})
		Kind{APIVersion: "v1", Kind: "Service", Resource: "services", Namespace: namespace}.Put(t, "metrics@"+name, "spec: {type: ExternalName, externalName: localhost}")
		Kind{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Resource: "apiservices", Namespace: ""}.Put(t, "v1beta1.metrics.k8s.io@"+name, fmt.Sprintf(
			`spec: {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, caBundle: %s,
			service: {name: metrics, namespace: %s, port: %d}}`, bundle, namespace, port))
	}
	registry := Register(t, usage.Selector())
	AwaitHost(t, "resourceregistries", registry, "status.selectors.0.synced", `["m1","m2"]`)
	Equal(t, "requests before anyone has asked", requests.Load(), 0)
	usage.URL().Await(t, "web@m1", "web@m2")

	before, kubectl := requests.Load(), admin.Kubectl("qualified").In(namespace)
	Equal(t, "top pods", strings.Fields(kubectl.Must(t, "top", "pods", "--no-headers")), strings.Fields("web@m1 100m 1Mi web@m2 200m 1Mi"))
	Equal(t, "requests for one list", requests.Load()-before, 2)
	Contains(t, admin.Kubectl("all").In(namespace).Must(t, "top", "pod", "web@m2"), "200m")
	Equal(t, "a Table", usage.URL().As(AsTable).Get(t).Get("rows.#.cells.2").Raw, `["m1","m2"]`)
	ScopeURL("all", usage.URL().Path+"/web").AwaitStatus(t, http.StatusBadRequest, "web@m1, web@m2")
	usage.URL().With("watch=true").AwaitStatus(t, http.StatusMethodNotAllowed, "watch")
	usage.AwaitStreams(t, "m1")
}
