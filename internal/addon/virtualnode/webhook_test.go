package virtualnode

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/yaml"
)

func TestWebhookNamesWhatIsWrongAndChangesNoMoreThanItMust(t *testing.T) {
	const taint = `{key: fleetlens.io/virtual-node, value: mine, effect: NoSchedule}`
	for spec, want := range map[string]string{
		`pendingTimeout: 5m, limits: {cpu: 0.5}, template: {labels: {fleetlens.io/cluster: m1}, taints: [` + taint + `]}`: "null",
		`template: {labels: {fleetlens.io/cluster: m2}}`:                                                                  `"fleetlens.io/cluster":"m1"`,
		`template: {taints: [{key: fleetlens.io/virtual-node, effect: PreferNoSchedule}]}`:                                `"effect":"NoSchedule"`,
		`pendingTimeout: soon`:            "must be a duration such as 5m",
		`pendingTimeout: 300`:             "pendingTimeout",
		`limits: {cpu: "1e-999999999"}`:   "must be a quantity",
		`limits: {cpu: -1}`:               "at least 0",
		`limits: {memory: 32GB}`:          `memory is "32GB"`,
		`limits: {example.com/gpu: 500m}`: "whole number",
		`namespaces: ["*"]`:               "spec.namespaces[0]",
		`nodeSelector: {matchExpressions: [{key: a, operator: In}]}`:                    "spec.nodeSelector.matchExpressions[0].values",
		`template: {labels: {"a b": c}}`:                                                "spec.template.labels",
		`template: {taints: [{key: a}]}`:                                                "spec.template.taints[0].effect",
		`template: {taints: [` + taint + `, ` + taint + `]}`:                            "Duplicate",
		`template: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}`: "node lifecycle controller",
	} {
		object, err := yaml.YAMLToJSON([]byte(`{spec: {cluster: m1, ` + spec + `}}`))
		if err != nil {
			t.Fatal(err)
		}
		patch, err := (&Webhook{}).admit(t.Context(), &request{Operation: admissionv1.Update, Object: object})
		got, _ := json.Marshal(patch)
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), want) {
			t.Errorf("%s: want %s, got %s", spec, want, got)
		}
	}
}

func TestWebhookLetsABadSpecBeDeleted(t *testing.T) {
	const object = `{"metadata":{"deletionTimestamp":"2026-01-01T00:00:00Z"},"spec":{"cluster":"m1","limits":{"cpus":1}}}`
	if _, err := (&Webhook{}).admit(t.Context(), &request{Operation: admissionv1.Update, Object: []byte(object)}); err != nil {
		t.Errorf("it cannot lose its finalizer: %v", err)
	}
}

func TestWebhookAnswersALongSpecBriefly(t *testing.T) {
	for count, want := range map[int]string{1000: "spec.namespaces[0]", maxSpecBytes: "at most 128 KiB"} {
		_, err := parse([]byte(`{"spec":{"cluster":"m1","namespaces":[` + strings.Repeat(`"A",`, count) + `"a"]}}`))
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 4096 {
			t.Errorf("%d bad namespaces: %.200v", count, err)
		}
	}
}

func TestWebhookAsksForARetryWhileItIsFull(t *testing.T) {
	h := &Webhook{}
	h.inFlight.Store(maxReviews)
	for _, want := range []int{http.StatusTooManyRequests, http.StatusOK} {
		reply := httptest.NewRecorder()
		h.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, WebhookPath, strings.NewReader(`{"request":{}}`)))
		if reply.Code != want {
			t.Errorf("want a %d, got a %d", want, reply.Code)
		}
		h.inFlight.Add(-1)
	}
}

func TestWebhookRefusesWhatIsNoReview(t *testing.T) {
	for _, body := range []string{"", "{}", "[", `{"request":{"name":"` + strings.Repeat("x", maxReviewBytes) + `"}}`} {
		reply := httptest.NewRecorder()
		(&Webhook{}).ServeHTTP(reply, httptest.NewRequest(http.MethodPost, WebhookPath, strings.NewReader(body)))
		if reply.Code != http.StatusBadRequest {
			t.Errorf("%.20q got a %d", body, reply.Code)
		}
	}
}
