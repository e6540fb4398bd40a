package logs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// place is a namespace of a cluster. An empty namespace stands for all.
type place struct{ cluster, namespace string }

// target says which pods to read in one place.
type target struct {
	labels string
	// name is set for one pod.
	name string
	// byOwner is set for a CronJob, which has no selector. owners has the UIDs of its Jobs.
	byOwner bool
	owners  []string
}

type askFunc func(searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error)

// findClusters makes a target of each picked cluster, for a request that has only a label selector.
func (f *finder) findClusters(ask askFunc) error {
	status, err := ask(searchv1alpha1.QuerySpec{Kinds: []string{pods}, Clusters: f.Clusters, Namespaces: f.Namespaces, LabelSelector: f.LabelSelector, Limit: 1})
	if err != nil {
		return err
	}
	for _, m := range status.Members {
		for _, namespace := range orAll(f.Namespaces) {
			f.targets[place{m.Name, namespace}] = target{labels: f.LabelSelector}
		}
	}
	return nil
}

// findCopies makes a target of each copy of the subject.
func (f *finder) findCopies(ask askFunc) error {
	copies, err := ask(searchv1alpha1.QuerySpec{
		Kinds: []string{f.Subject.Resource}, Clusters: f.Clusters, Namespaces: f.Namespaces, FieldSelector: "metadata.name=" + f.Subject.Name,
		IncludeObject: f.Subject.Resource != pods && f.Subject.Resource != cronJobs,
	})
	if err != nil {
		return err
	} else if len(copies.Rows) == 0 && len(f.targets) == 0 {
		return f.notFound(copies)
	} else if len(copies.Rows) == 0 {
		return nil
	}
	owned, err := f.jobsOf(copies.Rows, ask)
	if err != nil {
		return err
	}
	for _, row := range copies.Rows {
		if err := f.addTarget(row, owned[row.UID]); err != nil {
			return err
		}
	}
	if len(f.targets) == 0 {
		return fmt.Errorf("%s %q has no selector, so it has no pods", f.Subject.Resource, f.Subject.Name)
	} else if f.Subject.Resource != pods { // a cluster that shows the subject may still refuse its pods
		_, err = ask(beside(copies.Rows, searchv1alpha1.QuerySpec{Kinds: []string{pods}, Limit: 1}))
	}
	return err
}

func (f *finder) addTarget(row searchv1alpha1.Row, ownedJobs []string) error {
	t := target{labels: f.LabelSelector}
	switch f.Subject.Resource {
	case pods:
		t.name = row.Name
	case cronJobs:
		t.byOwner, t.owners = true, ownedJobs
	default:
		selector, err := f.Subject.selectorOf(row.Object.Raw)
		if err != nil {
			return fmt.Errorf("the selector of %s %q in cluster %s: %w", f.Subject.Resource, row.Name, row.Cluster, err)
		} else if selector == "" { // an empty selector would pick every pod
			f.notes.once(row.UID, Note{Text: fmt.Sprintf("%s/%s in cluster %s has no selector, so it has no pods", row.Namespace, row.Name, row.Cluster)})
			return nil
		}
		t.labels = both(selector, f.LabelSelector)
	}
	f.targets[place{row.Cluster, row.Namespace}] = t
	return nil
}

// jobsOf returns the UIDs of each CronJob's Jobs, by the CronJob's UID. For any other kind it returns nothing.
func (f *finder) jobsOf(copies []searchv1alpha1.Row, ask askFunc) (map[string][]string, error) {
	if f.Subject.Resource != cronJobs {
		return nil, nil
	}
	status, err := ask(beside(copies, searchv1alpha1.QuerySpec{
		Kinds:         []string{jobs},
		Where:         fmt.Sprintf("has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind == 'CronJob' && o.name == %q)", f.Subject.Name),
		IncludeObject: true,
	}))
	if err != nil {
		return nil, err
	}
	owned := map[string][]string{}
	for _, row := range status.Rows {
		owner := gjson.GetBytes(row.Object.Raw, `metadata.ownerReferences.#(kind=="CronJob").uid`).String()
		owned[owner] = append(owned[owner], row.UID)
	}
	return owned, nil
}

// beside narrows a query to the clusters and namespaces of some rows.
func beside(rows []searchv1alpha1.Row, spec searchv1alpha1.QuerySpec) searchv1alpha1.QuerySpec {
	clusters, namespaces := map[string]bool{}, map[string]bool{}
	for _, row := range rows {
		clusters[row.Cluster], namespaces[row.Namespace] = true, true
	}
	spec.Clusters = fleetv1alpha1.ClusterSelector{ClusterNames: slices.Sorted(maps.Keys(clusters))}
	spec.Namespaces = slices.Sorted(maps.Keys(namespaces))
	return spec
}

func (f *finder) notFound(status *searchv1alpha1.QueryStatus) error {
	where := "any namespace"
	if len(f.Namespaces) > 0 {
		where = "namespace " + strings.Join(f.Namespaces, " or ")
	}
	var answered []string
	for _, m := range status.Members {
		if m.State == searchv1alpha1.MemberCurrent || m.State == searchv1alpha1.MemberStale {
			answered = append(answered, m.Name)
		}
	}
	return fmt.Errorf("%s %q not found in %s of %s", f.Subject.Resource, f.Subject.Name, where, cmp.Or(some(answered), "the clusters that answered"))
}
