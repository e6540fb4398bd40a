package compat

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/harness"
)

const group = "/apis/search.fleetlens.io/v1alpha1"

func TestTheAPIKeepsItsRoutesAndFields(t *testing.T) {
	text, err := fleet.Server.Get(t.Context(), "/openapi/v3"+group)
	harness.Must(t, err)
	// References lose their prefix, to keep the lines in testdata short.
	spec := decode(t, []byte(strings.ReplaceAll(text, "#/components/schemas/", "")))[0]
	routes, fields := facts{}, facts{}
	for path, item := range at[object](spec, "paths") {
		for method := range at[object](item) {
			if method != "parameters" {
				routes.add(path, strings.ToUpper(method))
			}
		}
	}
	// A scope is one wildcard in OpenAPI, so these routes are tried.
	paths := []string{"/healthz", "/livez", "/readyz", "/metrics", "/version"}
	for _, scope := range []string{"all", "qualified", "view", "m1"} {
		for _, path := range []string{"/version", "/api", "/apis", "/openapi/v2", "/openapi/v3", "/api/v1/pods", "/apis/apps/v1/namespaces/data/deployments/reports"} {
			paths = append(paths, group+"/proxying/"+scope+"/proxy"+path)
		}
	}
	client, err := rest.HTTPClientFor(admin.HostConfig())
	harness.Must(t, err)
	for _, path := range paths {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, fleet.Server.URL()+path, nil)
		harness.Must(t, err)
		response, err := client.Do(request)
		harness.Must(t, err)
		response.Body.Close()
		routes.add(path, fmt.Sprint("GET=", response.StatusCode))
	}
	hold(t, "routes.txt", routes, nothingLost)

	for name, schema := range at[object](spec, "components", "schemas") {
		if strings.Contains(name, "fleetlens") {
			fields.addSchema(name[strings.LastIndex(name, ".")+1:], at[object](schema))
		}
	}
	hold(t, "api-fields.txt", fields, notNarrowed)
}

var (
	metricType   = regexp.MustCompile(`(?m)^# TYPE (fleetlens_\w+) (\w+)$`)
	metricSample = regexp.MustCompile(`(?m)^(fleetlens_\w+?)(?:_bucket|_sum|_count)?\{(.*)\} \S+$`)
	metricLabel  = regexp.MustCompile(`(\w+)="(?:[^"\\]|\\.)*"`)
)

// metricFacts returns the type and the labels of each of Fleetlens's own metrics in a scrape.
func metricFacts(scrape string) facts {
	f := facts{}
	for _, match := range metricType.FindAllStringSubmatch(scrape, -1) {
		f.add(match[1], "type="+match[2])
	}
	for _, sample := range metricSample.FindAllStringSubmatch(scrape, -1) {
		for _, label := range metricLabel.FindAllStringSubmatch(sample[2], -1) {
			f.add(sample[1], "label="+label[1])
		}
	}
	return f
}

// A metric with labels appears only once it has counted something, so this runs a leader with the pod plugins, and
// sends it a request and a pod.
func TestTheServerKeepsItsMetrics(t *testing.T) {
	ctx := t.Context()
	harness.Must(t, fleet.Host.Apply(ctx, "apiVersion: v1\nkind: Secret\nmetadata: {name: fleetlens-webhook, namespace: "+harness.Namespace+"}"))
	account := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: harness.Namespace, Name: "fleetlens"}
	_, err := fleet.Host.Grant(ctx, account, harness.Namespace, harness.Rule("update", "", "secrets", "fleetlens-webhook"))
	harness.Must(t, err)
	port, err := fleet.FreePort()
	harness.Must(t, err)
	replicas := fleet.UseReplicas(t)
	leader := replicas.Start(fmt.Sprint("--webhook-port=", port), fmt.Sprint("--webhook-url=https://127.0.0.1:", port))
	replicas.Route(leader)
	harness.Eventually(t, leader.Leads)
	harness.Eventually(t, func(ctx context.Context) error { return admin.Kubectl("all").Run(ctx, "get", "pods").Err() })

	webhook := at[[]any](decode(t, fleetlens(t, "webhook-config m1 -o json"))[0], "webhooks")[0]
	ca, err := base64.StdEncoding.DecodeString(at[string](webhook, "clientConfig", "caBundle"))
	harness.Must(t, err)
	client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: ca}})
	harness.Must(t, err)
	defer client.CloseIdleConnections()
	response, err := client.Post(at[string](webhook, "clientConfig", "url"), "application/json", strings.NewReader(`{"request": {
		"operation": "CREATE", "resource": {"version": "v1", "resource": "pods"}, "namespace": "default", "dryRun": true,
		"object": {"metadata": {"name": "a", "labels": {"fleetlens.io/plugin": "none"}}}}}`))
	harness.Must(t, err)
	response.Body.Close()

	scrape, err := leader.Get(ctx, "/metrics")
	harness.Must(t, err)
	hold(t, "metrics.txt", metricFacts(scrape), nothingLost)
}
