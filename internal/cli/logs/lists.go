package logs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// anyCluster stands for all the clusters of a scope, where their names are not known.
const anyCluster = ""

// refusesQueries reports whether the host refused a query as such, and not the members what it asked for.
func refusesQueries(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsForbidden(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "queries"
}

// answerByLists stands in for a query, for someone who may use a scope and nothing else on the host. A list does not
// say which clusters it covers, so the answer takes all for current, and has the list's Warnings. It ignores Where.
func (s *scope) answerByLists(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	if spec.Clusters.LabelSelector != nil {
		return nil, errors.New("--cluster-selector takes the right to create queries.search.fleetlens.io on the host: name the clusters with -c")
	}
	status := &searchv1alpha1.QueryStatus{}
	for _, name := range orAll(spec.Clusters.ClusterNames) {
		status.Members = append(status.Members, searchv1alpha1.QueryMember{Name: name, State: searchv1alpha1.MemberCurrent})
	}
	resource, prefix := schema.ParseGroupResource(spec.Kinds[0]), "/api/v1"
	if resource.Group != "" {
		prefix = path.Join("/apis", resource.Group, "v1")
	}
	selector := s.options(selection{clusters: strings.Join(spec.Clusters.ClusterNames, ","), labels: spec.LabelSelector}).LabelSelector
	for _, namespace := range orAll(spec.Namespaces) {
		result := s.core.RESTClient().Get().AbsPath(prefix).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
			Param("labelSelector", selector).Param("fieldSelector", spec.FieldSelector).Param("limit", strconv.Itoa(int(spec.Limit))).Do(ctx)
		if err := result.Error(); err != nil {
			return nil, err
		}
		for _, warning := range result.Warnings() {
			if !strings.Contains(warning.Text, "keys objects by name") { // that one is for informers, and nothing is missing
				status.Warnings = append(status.Warnings, warning.Text)
			}
		}
		body, _ := result.Raw()
		rows, err := s.rowsOf(body)
		if err != nil {
			return nil, fmt.Errorf("reading the list of %s: %w", resource, err)
		}
		status.Rows = append(status.Rows, rows...)
	}
	return status, nil
}

func (s *scope) rowsOf(body []byte) (rows []searchv1alpha1.Row, _ error) {
	var list struct{ Items []json.RawMessage }
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		var object metav1.PartialObjectMetadata
		if err := json.Unmarshal(item, &object); err != nil {
			return nil, err
		}
		cluster, name := s.locate(&object)
		rows = append(rows, searchv1alpha1.Row{Cluster: cluster, Namespace: object.Namespace, Name: name, UID: string(object.UID), Object: &searchv1alpha1.Value{Raw: item}})
	}
	return rows, nil
}

// locate returns an object's cluster, and its name there. A member's own scope adds no annotation.
func (s *scope) locate(object metav1.Object) (cluster, name string) {
	cluster = cmp.Or(object.GetAnnotations()[fleetv1alpha1.ClusterKey], s.name)
	return cluster, strings.TrimSuffix(object.GetName(), "@"+cluster)
}

// orAll turns an empty list of clusters or namespaces into the one name that stands for them all.
func orAll(names []string) []string {
	if len(names) == 0 {
		return []string{""}
	}
	return names
}
