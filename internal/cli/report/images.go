package report

import (
	"cmp"
	"context"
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

// imagePicker returns a function that gives an image's reference if the image matches a text, and otherwise nil. It
// notes one that narrowly does not. Parsing is slow, and a name comes once for each cluster, so each is judged once.
func (a *Asker) imagePicker(text string) func(name string) *image.Reference {
	pattern, judged := image.NewPattern(text), map[string]*image.Reference{"": nil}
	return func(name string) *image.Reference {
		if picked, known := judged[name]; known {
			return picked
		}
		reference := image.Parse(name)
		if pattern.Resembles(reference) {
			a.note("Not shown, since the reference is not exactly its own: %s", name)
		}
		judged[name] = nil
		if pattern.Matches(reference) {
			judged[name] = &reference
		}
		return judged[name]
	}
}

// Images reports which versions of the images that match a text are in use where.
func (a *Asker) Images(ctx context.Context, spec searchv1alpha1.QuerySpec, text string) (*Report, error) {
	spec.Kinds, spec.FieldSelector, spec.GroupBy, spec.Columns = []string{"pods"}, unfinished, []string{"image", "cluster"}, []searchv1alpha1.Column{imageColumn}
	status, err := a.ask(ctx, spec)
	if err != nil {
		return nil, err
	}
	byName, pick := map[string]*imageUse{}, a.imagePicker(text)
	for _, g := range status.Groups {
		name := parsed(g.Key["image"]).Str
		reference := pick(name)
		if reference == nil {
			continue
		}
		if byName[name] == nil {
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
			where = append(where, cluster+" ("+strconv.FormatInt(i.Clusters[cluster], 10)+")")
		}
		r.names = append(r.names, i.Image)
		r.rows = append(r.rows, []string{i.Repository, i.Version, strconv.FormatInt(i.Pods, 10), strings.Join(where, ", ")})
	}
	return r, nil
}
