package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// workload is an object that makes pods, or a pod that nothing has made.
type workload struct {
	Cluster    string `json:"cluster"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

type workloadImage struct {
	workload
	Image string `json:"image"`
}

// workloadKinds end with pods, whose owners must be known by then.
var workloadKinds = []string{
	"replicasets.apps", "jobs.batch", "deployments.apps", "statefulsets.apps", "daemonsets.apps", "cronjobs.batch", "replicationcontrollers",
	rollouts, deploymentConfigs, "pods",
}

// Many fleets have neither of these.
const rollouts, deploymentConfigs = "rollouts.argoproj.io", "deploymentconfigs.apps.openshift.io"

const (
	controllers = "object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false) && o.kind != 'Node')"
	// These spell a workload as APIVERSION KIND NAME.
	selfExpression  = "object.apiVersion + ' ' + object.kind + ' ' + object.metadata.name"
	ownerExpression = "(" + controllers + ".map(o, o.apiVersion + ' ' + o.kind + ' ' + o.name) + [" + selfExpression + "])[0]"
)

// Workloads reports the workloads that use the images which match a text: in their templates, or in their pods, where
// an old revision or an injected sidecar shows.
func (a *Asker) Workloads(ctx context.Context, spec searchv1alpha1.QuerySpec, text string) (*Report, error) {
	pods, owners, pick := map[workloadImage]int64{}, map[workload]workload{}, a.imagePicker(text)
	var failures []error
	r := &Report{header: []string{"image", "cluster", "kind", "namespace", "name", "pods"}, none: "No workload has such an image."}
	for _, kind := range workloadKinds {
		status, err := a.ask(ctx, workloadQuery(spec, kind))
		if apierrors.IsInvalid(err) && (kind == rollouts || kind == deploymentConfigs) {
			failures = append(failures, err)
			continue
		} else if err != nil && !isPartial(err) {
			return nil, err
		} else if err != nil || !status.Complete {
			r.none = "No workload has such an image, in what could be searched."
		}
		if err != nil {
			a.leftOut(kind, err)
			failures = append(failures, err)
			continue
		}
		for _, g := range status.Groups {
			self, owner := workloadOf(g, "self"), workloadOf(g, "owner")
			if isPast := kind == "replicasets.apps" || kind == "replicationcontrollers" || kind == "jobs.batch" && owner.Kind == "CronJob"; isPast && owner != self {
				owners[self] = owner // its template is of a revision or a run, and counts only through its pods
			} else if name := parsed(g.Key["image"]).Str; pick(name) == nil {
				continue
			} else if kind == "pods" {
				pods[workloadImage{cmp.Or(owners[owner], owner), name}] += g.Count
			} else {
				pods[workloadImage{self, name}] += 0
			}
		}
	}
	if len(failures) == len(workloadKinds) {
		return nil, failures[len(failures)-1]
	}
	type use struct {
		workloadImage
		Pods int64 `json:"pods"`
	}
	uses := []use{}
	for _, w := range slices.SortedFunc(maps.Keys(pods), func(a, b workloadImage) int {
		return slices.Compare([]string{a.Image, a.Namespace, a.Kind, a.Name, a.Cluster}, []string{b.Image, b.Namespace, b.Kind, b.Name, b.Cluster})
	}) {
		uses, r.rows = append(uses, use{w, pods[w]}), append(r.rows, []string{w.Image, w.Cluster, w.Kind, w.Namespace, w.Name, strconv.FormatInt(pods[w], 10)})
		r.names = append(r.names, kindName(w.APIVersion, w.Kind)+"/"+w.Name+"@"+w.Cluster)
	}
	r.data = uses
	return r, nil
}

func workloadQuery(spec searchv1alpha1.QuerySpec, kind string) searchv1alpha1.QuerySpec {
	spec.Kinds, spec.GroupBy = []string{kind}, []string{"cluster", "namespace", "image", "owner"}
	spec.Columns = []searchv1alpha1.Column{imageColumn, {Name: "owner", Expression: ownerExpression}}
	if kind == "pods" {
		spec.FieldSelector = unfinished
	} else {
		spec.GroupBy, spec.Columns = append(spec.GroupBy, "self"), append(spec.Columns, searchv1alpha1.Column{Name: "self", Expression: selfExpression})
	}
	return spec
}

func workloadOf(g searchv1alpha1.Group, key string) workload {
	w := workload{Cluster: parsed(g.Key["cluster"]).Str, Namespace: parsed(g.Key["namespace"]).Str}
	w.APIVersion, w.Kind, _ = strings.Cut(parsed(g.Key[key]).Str, " ")
	w.Kind, w.Name, _ = strings.Cut(w.Kind, " ")
	return w
}
