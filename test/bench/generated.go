package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/workload"
)

// generatedMember answers what the server asks of a member that has only pods and nodes. It stores nothing but its changes.
// Its resourceVersion is their number plus one. A list must not overlap a change.
type generatedMember struct {
	index  int
	shape  shape
	server *httptest.Server

	mu      sync.Mutex
	changes []workload.Pod
	latest  map[int]int   // each changed pod's last change
	steps   map[int]int   // how many of each pod's changes were its kubelet's
	changed chan struct{} // closed by the next change
}

func startTLS(ca *harness.Authority, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.TLS = true, &tls.Config{Certificates: []tls.Certificate{ca.Serving().TLS()}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // the server is killed with its connections open
	server.StartTLS()
	return server
}

func startGeneratedMember(index int, shape shape, ca *harness.Authority) *generatedMember {
	m := &generatedMember{index: index, shape: shape, latest: map[int]int{}, steps: map[int]int{}, changed: make(chan struct{})}
	mux := http.NewServeMux()
	for path, body := range map[string]string{
		"/readyz":  `"ok"`,
		"/version": `{"major":"1","minor":"34","gitVersion":"v1.34.0"}`,
		"/api": `{"kind":"APIGroupDiscoveryList","apiVersion":"apidiscovery.k8s.io/v2","items":[{"versions":[{"version":"v1","resources":[` +
			`{"resource":"nodes","singularResource":"node","scope":"Cluster","responseKind":{"version":"v1","kind":"Node"},"verbs":["get","list","watch"]},` +
			`{"resource":"pods","singularResource":"pod","scope":"Namespaced","responseKind":{"version":"v1","kind":"Pod"},"verbs":["get","list","watch"]}]}]}]}`,
		"/apis":                          `{"kind":"APIGroupDiscoveryList","apiVersion":"apidiscovery.k8s.io/v2","items":[]}`,
		"/api/v1/namespaces/kube-system": fmt.Sprintf(`{"metadata":{"name":"kube-system","uid":"member-%d"}}`, index),
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			if w.Header().Set("ETag", `"1"`); path == "/api" || path == "/apis" {
				w.Header().Set("Content-Type", discovery.AcceptV2)
			}
			_, _ = io.WriteString(w, body)
		})
	}
	mux.HandleFunc("POST /apis/authentication.k8s.io/v1/selfsubjectreviews", func(w http.ResponseWriter, r *http.Request) {
		var review authenticationv1.SelfSubjectReview
		review.Status.UserInfo.Username = r.Header.Get(authenticationv1.ImpersonateUserHeader)
		_ = json.NewEncoder(w).Encode(review)
	})
	mux.HandleFunc("POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", func(w http.ResponseWriter, r *http.Request) {
		groups := r.Header.Values(authenticationv1.ImpersonateGroupHeader)
		allowed := len(groups) == 0 || slices.Contains(groups, fleetv1alpha1.IdentityPrefix+readers)
		fmt.Fprintf(w, `{"status":{"allowed":%t}}`, allowed)
	})
	mux.HandleFunc("GET /api/v1/nodes", m.nodes)
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/pods", m.list)
	mux.HandleFunc("GET "+allPods, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("watch") == "true" {
			m.watch(w, r)
		} else {
			m.list(w, r)
		}
	})
	m.server = startTLS(ca, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = pause(r.Context(), shape.delay)
		w.Header().Set("Content-Type", acceptJSON)
		mux.ServeHTTP(w, r)
	}))
	return m
}

func (m *generatedMember) nodes(w http.ResponseWriter, r *http.Request) {
	switch {
	case !m.shape.podNodes:
		_, _ = io.WriteString(w, nodeTable(m.index))
	case r.FormValue("watch") == "true": // nodes never change
		seconds, _ := strconv.Atoi(r.FormValue("timeoutSeconds"))
		_ = http.NewResponseController(w).Flush()
		_ = pause(r.Context(), time.Duration(seconds)*time.Second)
	default:
		_, _ = w.Write(workload.NodeTable(m.index, m.shape.pods))
	}
}

func nodeTable(member int) string {
	var rows []string
	for node := range nodesEach {
		rows = append(rows, fmt.Sprintf(`{"cells":["%s-%d","Ready"],"object":{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1",`+
			`"metadata":{"name":"%[1]s-%[2]d","uid":"%[1]s-%[2]d","resourceVersion":"1"}}}`, memberName(member), node))
	}
	return `{"kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":{"resourceVersion":"1"},"columnDefinitions":[` +
		`{"name":"Name","type":"string","format":"name"},{"name":"Status","type":"string"}],"rows":[` + strings.Join(rows, ",") + "]}"
}

// config is for a kubeconfig's context.
func (m *generatedMember) config(ca *harness.Authority) *rest.Config {
	return &rest.Config{Host: m.server.URL, BearerToken: "unchecked", TLSClientConfig: rest.TLSClientConfig{CAData: ca.Bundle}}
}

func (m *generatedMember) join(ctx context.Context, host *harness.Host) error {
	secret := func() *corev1.Secret {
		return &corev1.Secret{Data: map[string][]byte{fleetv1alpha1.SecretKeyCABundle: host.CA.Bundle, fleetv1alpha1.SecretKeyToken: []byte("unchecked")}}
	}
	r := &harness.Registration{Cluster: &fleetv1alpha1.Cluster{}, Reader: secret(), Impersonator: secret()}
	harness.As(memberName(m.index))(r)
	harness.Via(m.server.URL)(r)
	return host.Register(ctx, r)
}

// pod returns a pod as it is now.
func (m *generatedMember) pod(index int) workload.Pod {
	m.mu.Lock()
	defer m.mu.Unlock()
	return workload.Pod{Member: m.index, Index: index, Change: m.latest[index], Step: m.steps[index], Distinct: m.shape.distinct}
}

// change changes a pod, and returns its new state.
func (m *generatedMember) change(index int) workload.Pod { return m.advance(index, 0) }

// advance is change, in which the pod's status also goes some steps further.
func (m *generatedMember) advance(index, steps int) workload.Pod {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steps[index] += steps
	pod := workload.Pod{Member: m.index, Index: index, Change: len(m.changes) + 1, Step: m.steps[index], Distinct: m.shape.distinct}
	m.changes, m.latest[index] = append(m.changes, pod), pod.Change
	close(m.changed)
	m.changed = make(chan struct{})
	return pod
}

func (m *generatedMember) history() ([]workload.Pod, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changes, m.changed
}

var pages = sync.Pool{New: func() any { return new([]byte) }}

func (m *generatedMember) list(w http.ResponseWriter, r *http.Request) {
	changes, _ := m.history()
	meta := metav1.ListMeta{ResourceVersion: strconv.Itoa(len(changes) + 1)}
	from, _ := strconv.Atoi(r.FormValue("continue"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	namespace, app := r.PathValue("namespace"), strings.TrimPrefix(r.FormValue("labelSelector"), workload.AppLabel+"=")
	var pods []workload.Pod
	for index := from; index < m.shape.pods; index++ {
		if limit > 0 && len(pods) == limit {
			meta.Continue = strconv.Itoa(index)
			break
		}
		if pod := m.pod(index); (namespace == "" || pod.Namespace() == namespace) && (app == "" || pod.App() == app) {
			pods = append(pods, pod)
		}
	}
	page := pages.Get().(*[]byte)
	defer pages.Put(page)
	if r.FormValue("includeObject") == string(metav1.IncludeObject) {
		*page = workload.AppendTable((*page)[:0], meta, workload.Columns(), pods...)
	} else {
		*page = workload.AppendMetadataTable((*page)[:0], meta, pods...)
	}
	_, _ = w.Write(*page)
}

func (m *generatedMember) watch(w http.ResponseWriter, r *http.Request) {
	version, _ := strconv.Atoi(r.FormValue("resourceVersion"))
	sent, columns := max(version-1, 0), workload.Columns()
	var event []byte
	seconds, _ := strconv.Atoi(r.FormValue("timeoutSeconds"))
	timeout := time.After(time.Duration(seconds) * time.Second)
	for {
		changes, changed := m.history()
		for ; sent < len(changes); sent, columns = sent+1, nil {
			event = append(event[:0], `{"type":"MODIFIED","object":`...)
			event = append(workload.AppendTable(event, metav1.ListMeta{ResourceVersion: strconv.Itoa(sent + 2)}, columns, changes[sent]), "}\n"...)
			if _, err := w.Write(event); err != nil {
				return
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-timeout:
			return
		case <-r.Context().Done():
			return
		}
	}
}
