package logs

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const pods, services, jobs, cronJobs = "pods", "services", "jobs.batch", "cronjobs.batch"

// kinds has each resource that leads to pods, with its short name.
var kinds = [][2]string{
	{pods, "po"}, {"deployments.apps", "deploy"}, {"statefulsets.apps", "sts"}, {"daemonsets.apps", "ds"},
	{"replicasets.apps", "rs"}, {jobs, "job"}, {cronJobs, "cj"}, {services, "svc"},
}

// Subject is an object that has pods, in every cluster and namespace that has one of its name.
type Subject struct {
	// Resource is the plural name with its group, such as deployments.apps.
	Resource, Name string
}

// ParseSubject reads [KIND/]NAME[@CLUSTER]. As with kubectl, a name alone is a pod's.
func ParseSubject(text string) (subject Subject, cluster string, err error) {
	kind, name, hasKind := strings.Cut(text, "/")
	if !hasKind {
		kind, name = pods, text
	}
	name, cluster, hasCluster := strings.Cut(name, "@")
	if len(validation.IsDNS1123Subdomain(name)) > 0 || hasCluster && cluster == "" {
		return Subject{}, "", fmt.Errorf("name an object, such as deploy/web or pod/web-0@m1, not %.80q", text)
	}
	for _, known := range kinds {
		plural, group, _ := strings.Cut(known[0], ".")
		noun, typedGroup, hasGroup := strings.Cut(strings.ToLower(kind), ".")
		if slices.Contains([]string{plural, strings.TrimSuffix(plural, "s"), known[1]}, noun) && (!hasGroup || strings.TrimPrefix(typedGroup, "v1.") == group) {
			return Subject{Resource: known[0], Name: name}, cluster, nil
		}
	}
	return Subject{}, "", fmt.Errorf("logs reads pods, Deployments, StatefulSets, DaemonSets, ReplicaSets, Jobs, CronJobs and Services, not %.80q: "+
		"pick the pods of another kind with -l", kind)
}

// selectorOf returns the label selector of one copy of the subject, or "" if it has none.
func (s Subject) selectorOf(object []byte) (string, error) {
	var selector metav1.LabelSelector
	var fields struct{ Spec struct{ Selector any } }
	fields.Spec.Selector = &selector
	if s.Resource == services {
		fields.Spec.Selector = &selector.MatchLabels
	}
	if err := json.Unmarshal(object, &fields); err != nil {
		return "", err
	}
	delete(selector.MatchLabels, fleetv1alpha1.ClusterKey) // a scope with qualified names adds it
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		parsed = labels.Nothing()
	}
	return parsed.String(), err
}
