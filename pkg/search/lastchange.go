package search

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/query/reconstruct"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// maxLastChanges is how many of an answer's workloads get their last change, and maxConfigMaps how many of those that
	// each one uses are looked at.
	maxLastChanges, maxConfigMaps = 200, 20
	// maxRememberedNamespaces bounds those whose ConfigMaps and ControllerRevisions are cached to that end.
	maxRememberedNamespaces = 20
	// lastChangeWait is how long the problems wait for the history.
	lastChangeWait = 3 * time.Second
)

// addLastChanges names the latest change to each broken workload of a status.
func (s *survey) addLastChanges(ctx context.Context, status *searchv1alpha1.QueryStatus) {
	var broken []*searchv1alpha1.Problem
	for i := range status.Problems {
		p := &status.Problems[i]
		if kind := kindOfRef(p.ObjectRef); (snapshot.PodTemplates[kind] != "" || kind == "Pod" && p.Root == nil) && len(broken) < maxLastChanges {
			broken = append(broken, p)
		}
	}
	if len(broken) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastChangeWait)
	defer cancel()
	record, err := s.caller.Record(ctx, s.picked, s.plan.page.Now)
	for i := 0; i < len(broken) && err == nil; i++ {
		broken[i].LastChange, err = lastRecorded(ctx, record, s.objectOf(broken[i]), s.plan.page.Now)
	}
	s.addRemembered(ctx, slices.DeleteFunc(broken, func(p *searchv1alpha1.Problem) bool {
		return p.LastChange != nil && recordsConfigMaps(record, p)
	}))
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the history has not answered in time")
	}
	if err != nil && !errors.Is(err, fleet.ErrNoHistory) {
		status.Warnings = append(status.Warnings, "some last changes are only what the clusters remember: "+err.Error())
	}
}

func recordsConfigMaps(record *fleet.Record, p *searchv1alpha1.Problem) bool {
	return slices.ContainsFunc(record.Streams, func(s *history.Stream) bool {
		return s.Cluster == p.Cluster && s.Kind == "ConfigMap" && !s.Began(p.Namespace).IsZero()
	})
}

func (s *survey) objectOf(p *searchv1alpha1.Problem) *snapshot.Object {
	return s.clusters[p.Cluster].Get(kindOfRef(p.ObjectRef), p.Namespace, p.Name)
}

// addRemembered gives problems the last change that their members remember. That takes kinds which say nothing of health,
// so those are read only now, where they are needed, and as far as they can be.
func (s *survey) addRemembered(ctx context.Context, problems []*searchv1alpha1.Problem) {
	narrowed, wanted := *s.plan, map[[2]string]bool{}
	narrowed.Namespaces = nil
	for _, p := range problems {
		usesConfigMaps, hasRevisions := len(s.objectOf(p).Uses("ConfigMap")) > 0, p.Kind == "StatefulSet" || p.Kind == "DaemonSet"
		if !usesConfigMaps && !hasRevisions {
			continue
		} else if len(narrowed.Namespaces) < maxRememberedNamespaces && !slices.Contains(narrowed.Namespaces, p.Namespace) {
			narrowed.Namespaces = append(narrowed.Namespaces, p.Namespace)
		}
		wanted[[2]string{p.Cluster, "ConfigMap"}] = wanted[[2]string{p.Cluster, "ConfigMap"}] || usesConfigMaps
		wanted[[2]string{p.Cluster, "ControllerRevision.apps"}] = wanted[[2]string{p.Cluster, "ControllerRevision.apps"}] || hasRevisions
	}
	if slices.Sort(narrowed.Namespaces); len(wanted) > 0 {
		more := &survey{view: view{caller: s.caller, stores: s.stores}, plan: &narrowed, picked: s.picked, clusters: s.clusters, aids: map[*read]bool{}}
		_ = more.load(ctx, func(m *member.Member, resource *discovery.Resource) need { // without them, the workload's own changes are still known
			if wanted[[2]string{m.Name, groupKind(resource).String()}] {
				return helpful
			}
			return unneeded
		})
	}
	for _, p := range problems {
		p.LastChange = laterOf(p.LastChange, reconstruct.Latest(s.clusters[p.Cluster], s.objectOf(p).Entry))
	}
}

// laterOf prefers the recorded change, unless a later one is remembered of another kind, which may not be recorded.
func laterOf(recorded, remembered *searchv1alpha1.Change) *searchv1alpha1.Change {
	if recorded == nil || remembered != nil && remembered.Kind != recorded.Kind && recorded.Time.Before(&remembered.Time) {
		return remembered
	}
	return recorded
}

func kindOfRef(ref searchv1alpha1.ObjectRef) string {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind().String()
}

// lastRecorded returns the latest thing that someone did to a workload or its ConfigMaps, or nil.
func lastRecorded(ctx context.Context, record *fleet.Record, workload *snapshot.Object, until time.Time) (*searchv1alpha1.Change, error) {
	var rights []fleet.Right
	for _, stream := range record.Streams {
		if kind := (schema.GroupKind{Group: stream.Resource.Group, Kind: stream.Kind}).String(); stream.Member == workload.Source().Member &&
			(kind == "ConfigMap" || kind == snapshot.KindOf(workload.Entry)) {
			rights = append(rights, fleet.Right{Stream: stream, Namespace: workload.Namespace()})
		}
	}
	record.Check(ctx, rights)
	var named []fleet.Right
	for _, right := range rights {
		names := []string{workload.Name()}
		if right.Stream.Kind == "ConfigMap" {
			names = workload.Uses("ConfigMap")
		}
		for _, right.Name = range names[:min(len(names), maxConfigMaps)] {
			named = append(named, right)
		}
	}
	found, err := record.Changes(ctx, named, history.Search{Until: until, Limit: 1, Keep: func(c *searchv1alpha1.Change, _ labels.Set) bool {
		return c.Type != searchv1alpha1.ChangeUpdated || slices.ContainsFunc(c.Fields, func(f searchv1alpha1.ChangedField) bool { return !strings.HasPrefix(f.Path, "status") })
	}})
	if err != nil || len(found.Changes) == 0 {
		return nil, err
	}
	return &found.Changes[0], nil
}
