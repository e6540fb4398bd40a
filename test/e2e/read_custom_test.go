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
	widgets := readWidgets(t, fleet.NewNamespace(t))
	registry, v1 := readRegister(t, widgets.selector()), readCRDVersion("v1", true, "")
	widgets.awaitDiscovery(t, false)

	widgets.define(t, "m1", v1, "")
	widgets.add(t, "a@m1")
	list := widgets.url().await(t, "a@m1")
	readEqual(t, "warnings about members without the kind", list.warnings, "")
	widgets.awaitDiscovery(t, true)
	readAwaitHost(t, "resourceregistries", registry, "status.selectors.0.[synced,missing]", `[["m1"],["m2","m3"]]`)
	harness.Eventually(t, func(ctx context.Context) error {
		result := admin.Kubectl("all").Run(ctx, "explain", "widgets.spec.color", "--api-version="+widgets.apiVersion)
		if !strings.Contains(result.Stdout, "What it is painted.") {
			return fmt.Errorf("want the CRD's description, got %s", result)
		}
		return nil
	})
	watch := widgets.url().watchAfter(t, list)

	widgets.define(t, "m2", v1, "")
	widgets.add(t, "b@m2")
	watch.expect(t, "ADDED b@m2")
	widgets.url().await(t, "a@m1", "b@m2")

	readCRDs.remove(t, widgets.crd("m1"))
	watch.expect(t, "DELETED a@m1")
	readAwaitHost(t, "resourceregistries", registry, "status.selectors.0.[synced,missing]", `[["m2"],["m1","m3"]]`)
	readEqual(t, "warnings once m1 has lost the kind", widgets.url().await(t, "b@m2").warnings, "")

	readCRDs.remove(t, widgets.crd("m2"))
	watch.expect(t, "DELETED b@m2")
	widgets.awaitDiscovery(t, false)
}

func TestCustomKindThatDiffersBetweenMembers(t *testing.T) {
	t.Parallel()
	v1 := readWidgets(t, fleet.NewNamespace(t))
	beta := v1.inVersion("v1beta1")
	const color, size = "{name: Color, type: string, jsonPath: .spec.color}", "{name: Size, type: integer, jsonPath: .spec.size}"
	v1.define(t, "m1", readCRDVersion("v1beta1", false, "")+","+readCRDVersion("v1", true,
		"additionalPrinterColumns: ["+color+","+size+"], selectableFields: [{jsonPath: .spec.color}, {jsonPath: .spec.size}]"), "")
	v1.define(t, "m2", readCRDVersion("v1", true, "additionalPrinterColumns: ["+size+"], selectableFields: [{jsonPath: .spec.size}]"), "")
	v1.put(t, "a@m1", "spec: {color: red, size: 1}")
	v1.put(t, "b@m1", "spec: {size: 2}")
	v1.put(t, "c@m2", "spec: {color: red, size: 2}")
	readRegister(t, v1.selector(), beta.selector())

	readEqual(t, "warnings of v1", v1.url().await(t, "a@m1", "b@m1", "c@m2").warnings, "")
	old := beta.url().await(t, "a@m1", "b@m1")
	readEqual(t, "the objects' version", old.Get("items.0.apiVersion").Str, beta.apiVersion)
	readContains(t, old.warnings, "cluster m2 is left out", "as v1, not v1beta1")
	readEqual(t, "versions", readPath("all", "/apis/"+v1.gvr().Group).get(t).Get("versions.#.version").Raw, `["v1","v1beta1"]`)

	readEqual(t, "rows", v1.url().as(readAsTable).get(t).Get("[columnDefinitions.#.name,rows.#.cells]").Raw,
		`[["Name","Color","Size","Cluster"],[["a","red",1,"m1"],["b",null,2,"m1"],["c",null,2,"m2"]]]`)

	v1.url().with("fieldSelector=spec.size=2").await(t, "b@m1", "c@m2")
	v1.url().with("fieldSelector=spec.color=").await(t, "b@m1")
	readContains(t, v1.url().with("fieldSelector=spec.color=red").await(t, "a@m1").warnings, "by spec.color are left out: m2")
	beta.url().with("fieldSelector=spec.size=2").awaitStatus(t, http.StatusBadRequest, "field label not supported: spec.size")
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
	m1, stored := fleet.Member("m1"), readWidgets(t, fleet.NewNamespace(t))
	m1.RecoverAfter(t)
	served, pods := stored.inVersion("v2"), readPodKind(stored.namespace)
	versions := func(more string) string {
		return readCRDVersion("v1", true, "") + "," + readCRDVersion("v2", false, more)
	}
	stored.define(t, "m1", versions(""), "")
	stored.put(t, "a@m1", "spec: {color: red}")
	readRegister(t, served.selector())
	watch := served.url().watchAfter(t, served.url().await(t, "a@m1"))

	withColumn := versions("additionalPrinterColumns: [{name: Color, type: string, jsonPath: .spec.color}]")
	stored.define(t, "m1", withColumn, "")
	harness.Eventually(t, func(ctx context.Context) error {
		table, err := served.url().as(readAsTable).try(ctx)
		if readEqual(t, "objects", table.names(), []string{"a@m1"}); err == nil && table.Get("rows.0.cells").Raw != `["a","red","m1"]` {
			err = fmt.Errorf("the new column has not come: %s", table.Raw)
		}
		return err
	})

	port, bundle := readServe(t, m1, "webhook", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	stored.define(t, "m1", withColumn, fmt.Sprintf(
		`conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:%d", caBundle: %s}}}`, port, bundle))
	readAwaitHost(t, "clusters", "m1", `status.conditions.#(type=="Synced").message`, "conversion webhook")
	during := served.url().get(t)
	readEqual(t, "objects while the webhook is down", during.names(), []string{"a@m1"})
	readContains(t, during.warnings, "the data of cluster m1 is", "conversion webhook")
	pods.add(t, "web@m1")
	readEqual(t, "warnings of another kind", pods.url().await(t, "web@m1").warnings, "")

	stored.define(t, "m1", withColumn, "conversion: {strategy: None}")
	stored.add(t, "b@m1")
	watch.expect(t, "ADDED b@m1")
}

func TestAPIWithoutWatchIsAskedLiveAndMerged(t *testing.T) {
	namespace := fleet.NewNamespace(t)
	usage := readKind{"metrics.k8s.io/v1beta1", "PodMetrics", "pods", namespace}
	root := "/apis/" + usage.apiVersion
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
					"resources":[{"name":"pods","singularName":"","namespaced":true,"kind":"PodMetrics","verbs":["get","list"]}]}`, usage.apiVersion)
			case usage.url().path:
				fmt.Fprintf(w, `{"kind":"PodMetricsList","apiVersion":%q,"metadata":{},"items":[{%s}]}`, usage.apiVersion, item)
			case usage.url().path + "/web":
				fmt.Fprintf(w, `{"kind":"PodMetrics","apiVersion":%q,%s}`, usage.apiVersion, item)
			default:
				w.WriteHeader(http.StatusNotFound)
			}
		})
		readKind{"v1", "Service", "services", namespace}.put(t, "metrics@"+name, "spec: {type: ExternalName, externalName: localhost}")
		readKind{"apiregistration.k8s.io/v1", "APIService", "apiservices", ""}.put(t, "v1beta1.metrics.k8s.io@"+name, fmt.Sprintf(
			`spec: {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, caBundle: %s,
			service: {name: metrics, namespace: %s, port: %d}}`, bundle, namespace, port))
	}
	registry := readRegister(t, usage.selector())
	readAwaitHost(t, "resourceregistries", registry, "status.selectors.0.synced", `["m1","m2"]`)
	readEqual(t, "requests before anyone has asked", requests.Load(), 0)
	usage.url().await(t, "web@m1", "web@m2")

	before, kubectl := requests.Load(), admin.Kubectl("qualified").In(namespace)
	readEqual(t, "top pods", strings.Fields(kubectl.Must(t, "top", "pods", "--no-headers")), strings.Fields("web@m1 100m 1Mi web@m2 200m 1Mi"))
	readEqual(t, "requests for one list", requests.Load()-before, 2)
	readContains(t, admin.Kubectl("all").In(namespace).Must(t, "top", "pod", "web@m2"), "200m")
	readEqual(t, "a Table", usage.url().as(readAsTable).get(t).Get("rows.#.cells.2").Raw, `["m1","m2"]`)
	readPath("all", usage.url().path+"/web").awaitStatus(t, http.StatusBadRequest, "web@m1, web@m2")
	usage.url().with("watch=true").awaitStatus(t, http.StatusMethodNotAllowed, "watch")
	usage.awaitStreams(t, "m1")
}
