package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"fleetlens.io/fleetlens/internal/query/image"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const unfinished = "status.phase!=Succeeded,status.phase!=Failed"

type imageUse struct {
	Image      string `json:"image"`
	Repository string `json:"repository"`
	Version    string `json:"version"`
	Pods       int64  `json:"pods"`
	// Clusters counts the pods in each.
	Clusters map[string]int64 `json:"clusters"`
}

var imageColumn = searchv1alpha1.Column{Name: "image", Expression: "images(object)"}

// picks reports whether an image is looked for, and notes one that narrowly is not.
func (a *Asker) picks(pattern image.Pattern, name string) bool {
	reference := image.Parse(name)
	if pattern.Resembles(reference) {
		a.note("Not shown, since the reference is not exactly its own: %s", name)
	}
	return name != "" && pattern.Matches(reference)
}

// Images reports which versions of the images that match a text are in use where.
func (a *Asker) Images(ctx context.Context, spec searchv1alpha1.QuerySpec, text string) (*Report, error) {
	spec.Kinds, spec.FieldSelector, spec.GroupBy, spec.Columns = []string{"pods"}, unfinished, []string{"image", "cluster"}, []searchv1alpha1.Column{imageColumn}
	status, err := a.ask(ctx, spec)
	if err != nil {
		return nil, err
	}
	byName, pattern := map[string]*imageUse{}, image.NewPattern(text)
	for _, g := range status.Groups {
		name := parsed(g.Key["image"]).Str
		if !a.picks(pattern, name) {
			continue
		}
		if byName[name] == nil {
			reference := image.Parse(name)
			byName[name] = &imageUse{Image: name, Repository: reference.Repository, Version: reference.Version(), Clusters: map[string]int64{}}
		}
		byName[name].Pods += g.Count
		byName[name].Clusters[parsed(g.Key["cluster"]).Str] = g.Count
	}
	images := slices.AppendSeq([]*imageUse{}, maps.Values(byName))
	slices.SortFunc(images, func(a, b *imageUse) int {
		return cmp.Or(strings.Compare(a.Repository, b.Repository), strings.Compare(a.Image, b.Image))
	})
	r := &Report{
		header: []string{"image", "version", "pods", "clusters"}, data: images,
		none: "No pod has such an image. With --workloads, CronJobs and other workloads without pods are searched too.",
	}
	for _, i := range images {
		var where []string
		for _, cluster := range slices.Sorted(maps.Keys(i.Clusters)) {
			where = append(where, fmt.Sprintf("%s (%d)", cluster, i.Clusters[cluster]))
		}
		r.names = append(r.names, i.Image)
		r.rows = append(r.rows, []string{i.Repository, i.Version, strconv.FormatInt(i.Pods, 10), strings.Join(where, ", ")})
	}
	return r, nil
}
