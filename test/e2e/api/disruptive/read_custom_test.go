package disruptive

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

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// readServe runs a server on loopback that a member trusts, and returns its port and the bundle for that.
func readServe(t *testing.T, m *harness.Member, name string, handler http.HandlerFunc) (port int, caBundle string) {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{m.CA.Serving(name).TLS()}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port, base64.StdEncoding.EncodeToString(m.CA.Bundle)
}

func TestCustomObjectsOutlastANewColumnAndABrokenWebhook(t *testing.T) {
	m1, stored := fleet.Member("m1"), fixture.WidgetKind(t, fleet.NewNamespace(t))
	m1.RecoverAfter(t)
	served, pods := stored.InVersion("v2"), fixture.PodKind(stored.Namespace)
	versions := func(more string) string {
		return fixture.CRDVersion("v1", true, "") + "," + fixture.CRDVersion("v2", false, more)
	}
	stored.Define(t, "m1", versions(""), "")
	stored.Put(t, "a@m1", "spec: {color: red}")
	fixture.Register(t, served.Selector())
	watch := served.URL().WatchAfter(t, served.URL().Await(t, "a@m1"))

	withColumn := versions("additionalPrinterColumns: [{name: Color, type: string, jsonPath: .spec.color}]")
	stored.Define(t, "m1", withColumn, "")
	harness.Eventually(t, func(ctx context.Context) error {
		table, err := served.URL().As(fixture.AsTable).Try(ctx)
		if fixture.Equal(t, "objects", table.Names(), []string{"a@m1"}); err == nil && table.Get("rows.0.cells").Raw != `["a","red","m1"]` {
			err = fmt.Errorf("the new column has not come: %s", table.Raw)
		}
		return err
	})

	port, bundle := readServe(t, m1, "webhook", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	stored.Define(t, "m1", withColumn, fmt.Sprintf(
		`conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:%d", caBundle: %s}}}`, port, bundle))
	fixture.AwaitHost(t, "clusters", "m1", `status.conditions.#(type=="Synced").message`, "conversion webhook")
	during := served.URL().Get(t)
	fixture.Equal(t, "objects while the webhook is down", during.Names(), []string{"a@m1"})
	fixture.Contains(t, during.Warnings, "the data of cluster m1 is", "conversion webhook")
	pods.Add(t, "web@m1")
	fixture.Equal(t, "warnings of another kind", pods.URL().Await(t, "web@m1").Warnings, "")

	stored.Define(t, "m1", withColumn, "conversion: {strategy: None}")
	stored.Add(t, "b@m1")
	watch.Expect(t, "ADDED b@m1")
}

func TestAPIWithoutWatchIsAskedLiveAndMerged(t *testing.T) {
	namespace := fleet.NewNamespace(t)
	usage := fixture.Kind{APIVersion: "metrics.k8s.io/v1beta1", Kind: "PodMetrics", Resource: "pods", Namespace: namespace}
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
		fixture.Kind{APIVersion: "v1", Kind: "Service", Resource: "services", Namespace: namespace}.Put(t, "metrics@"+name, "spec: {type: ExternalName, externalName: localhost}")
		fixture.Kind{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Resource: "apiservices", Namespace: ""}.Put(t, "v1beta1.metrics.k8s.io@"+name, fmt.Sprintf(
			`spec: {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, caBundle: %s,
			service: {name: metrics, namespace: %s, port: %d}}`, bundle, namespace, port))
	}
	registry := fixture.Register(t, usage.Selector())
	fixture.AwaitHost(t, "resourceregistries", registry, "status.selectors.0.synced", `["m1","m2"]`)
	fixture.Equal(t, "requests before anyone has asked", requests.Load(), 0)
	usage.URL().Await(t, "web@m1", "web@m2")

	before, kubectl := requests.Load(), admin.Kubectl("qualified").In(namespace)
	fixture.Equal(t, "top pods", strings.Fields(kubectl.Must(t, "top", "pods", "--no-headers")), strings.Fields("web@m1 100m 1Mi web@m2 200m 1Mi"))
	fixture.Equal(t, "requests for one list", requests.Load()-before, 2)
	fixture.Contains(t, admin.Kubectl("all").In(namespace).Must(t, "top", "pod", "web@m2"), "200m")
	fixture.Equal(t, "a Table", usage.URL().As(fixture.AsTable).Get(t).Get("rows.#.cells.2").Raw, `["m1","m2"]`)
	fixture.ScopeURL("all", usage.URL().Path+"/web").AwaitStatus(t, http.StatusBadRequest, "web@m1, web@m2")
	usage.URL().With("watch=true").AwaitStatus(t, http.StatusMethodNotAllowed, "watch")
	usage.AwaitStreams(t, "m1")
}
