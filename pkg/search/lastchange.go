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
	"fleetlens.io/fleetlens/internal/query/reconstruct"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// maxLastChanges is how many of an answer's workloads get their last change, and maxConfigMaps how many of those that
	// each one uses are looked at.
	maxLastChanges, maxConfigMaps = 200, 20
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
	for _, p := range broken {
		workload := s.clusters[p.Cluster].Get(kindOfRef(p.ObjectRef), p.Namespace, p.Name)
		if err == nil {
			p.LastChange, err = lastRecorded(ctx, record, workload, s.plan.page.Now)
		}
		if p.LastChange == nil {
			p.LastChange = lastRemembered(s.clusters[p.Cluster], workload.Entry)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the history has not answered in time")
	}
	if err != nil && !errors.Is(err, fleet.ErrNoHistory) {
		status.Warnings = append(status.Warnings, "some last changes are only what the clusters remember: "+err.Error())
	}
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
			names = reconstruct.ConfigMapsOf(workload)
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
