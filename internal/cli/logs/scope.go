package logs

import (
	"context"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/report"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	searchclient "fleetlens.io/fleetlens/pkg/generated/clientset/versioned/typed/search/v1alpha1"
)

// maxRequests keeps well under the server's limit on one user's requests in flight.
const maxRequests = 32

// fleetAPI is all that this package asks of a fleet.
type fleetAPI interface {
	query(context.Context, searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error)
	listPods(context.Context, selection) (*corev1.PodList, error)
	watchPods(ctx context.Context, picked selection, version string) (watch.Interface, error)
	// locate returns the cluster of an object from a list or a watch, and its name there.
	locate(metav1.Object) (cluster, name string)
	// getPod asks the pod's cluster, and not the fleet's cache.
	getPod(context.Context, Source) (*corev1.Pod, error)
	openLog(context.Context, Source, corev1.PodLogOptions) (io.ReadCloser, error)
}

// scope is the fleetAPI of one scope. A member's own scope knows neither name@cluster nor the cluster label.
type scope struct {
	name     string
	queries  searchclient.QueryInterface
	core     coreclient.CoreV1Interface
	requests chan struct{}
	// lacksQueries is set once the host has refused a query. Only the finder asks, so it needs no lock.
	lacksQueries bool
}

func newScope(root *rest.Config, name string) (*scope, error) {
	config := rest.CopyConfig(root)
	// The finder says what is missing, once, and each list and watch would repeat it.
	config.WarningHandler, config.QPS, config.ContentType = rest.NoWarnings{}, -1, "application/json"
	search, err := searchclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config = report.ScopeConfig(config, name)
	config.Timeout = 0 // --request-timeout would cut every stream
	core, err := coreclient.NewForConfig(config)
	return &scope{name: name, queries: search.Queries(), core: core, requests: make(chan struct{}, maxRequests)}, err
}

// query returns all pages as one, unless the spec has a limit.
func (s *scope) query(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	if !s.lacksQueries {
		status, err := s.answerByQuery(ctx, spec)
		if s.lacksQueries = refusesQueries(err); !s.lacksQueries {
			return status, err
		}
	}
	return s.answerByLists(ctx, spec)
}

func (s *scope) answerByQuery(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	wantsAll := spec.Limit == 0
	if wantsAll {
		spec.Limit = 1000
	}
	spec.Scope = s.name
	var rows []searchv1alpha1.Row
	var unknownNamespaces []string // only the first page has them
	for {
		reply, err := s.queries.Create(ctx, &searchv1alpha1.Query{Spec: spec}, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		rows, spec.Continue = append(rows, reply.Status.Rows...), reply.Status.Continue
		unknownNamespaces = append(unknownNamespaces, reply.Status.UnknownNamespaces...)
		if !wantsAll || spec.Continue == "" {
			reply.Status.UnknownNamespaces = unknownNamespaces
			reply.Status.Rows, reply.Status.Warnings = rows, nil // its members say the same, one by one
			return &reply.Status, nil
		}
	}
}

func (s *scope) listPods(ctx context.Context, picked selection) (*corev1.PodList, error) {
	s.requests <- struct{}{}
	defer func() { <-s.requests }()
	return s.core.Pods(picked.namespace).List(ctx, s.options(picked))
}

func (s *scope) watchPods(ctx context.Context, picked selection, version string) (watch.Interface, error) {
	options := s.options(picked)
	options.ResourceVersion = version
	return s.core.Pods(picked.namespace).Watch(ctx, options)
}

func (s *scope) options(picked selection) (options metav1.ListOptions) {
	options.LabelSelector = picked.labels
	if picked.clusters != s.name && picked.clusters != anyCluster {
		options.LabelSelector = both(picked.labels, fmt.Sprintf("%s in (%s)", fleetv1alpha1.ClusterKey, picked.clusters))
	}
	if picked.name != "" {
		options.FieldSelector = "metadata.name=" + picked.name
	}
	return options
}

func (s *scope) getPod(ctx context.Context, source Source) (*corev1.Pod, error) {
	s.requests <- struct{}{}
	defer func() { <-s.requests }()
	ctx, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	return s.core.Pods(source.Namespace).Get(ctx, s.podName(source), metav1.GetOptions{})
}

func (s *scope) openLog(ctx context.Context, source Source, options corev1.PodLogOptions) (io.ReadCloser, error) {
	options.Container, options.Timestamps = source.Container, true
	// The caller decides when to try again. client-go would wait out ten Retry-Afters for a cluster that is down.
	return s.core.Pods(source.Namespace).GetLogs(s.podName(source), &options).MaxRetries(0).Stream(ctx)
}

func (s *scope) podName(source Source) string {
	if source.Cluster == s.name {
		return source.Pod
	}
	return source.Pod + "@" + source.Cluster
}

// both joins two label selectors, either of which may be empty.
func both(a, b string) string {
	if strings.TrimSpace(a) == "" || strings.TrimSpace(b) == "" {
		return strings.TrimSpace(a + b)
	}
	return a + "," + b
}
