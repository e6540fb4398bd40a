package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const unfinished = "status.phase!=Succeeded,status.phase!=Failed"

type image struct {
	Image      string `json:"image"`
	Repository string `json:"repository"`
	Version    string `json:"version"`
	Pods       int64  `json:"pods"`
	// Clusters counts the pods in each.
	Clusters map[string]int64 `json:"clusters"`
}

// Images reports which versions of the images that contain a text are in use where.
func (a *Asker) Images(ctx context.Context, spec searchv1alpha1.QuerySpec, text string) (*Report, error) {
	spec.Kinds, spec.FieldSelector, spec.GroupBy = []string{"pods"}, unfinished, []string{"image", "cluster"}
	spec.Columns = []searchv1alpha1.Column{{Name: "image", Expression: "(object.spec.containers + object.spec.?initContainers.orValue([])).map(c, c.image)"}}
	status, err := a.ask(ctx, spec)
	if err != nil {
		return nil, err
	}
	byName := map[string]*image{}
	for _, g := range status.Groups {
		name := parsed(g.Key["image"]).Str
		if !strings.Contains(strings.ToLower(name), strings.ToLower(text)) {
			continue
		}
		if byName[name] == nil {
			byName[name] = newImage(name)
		}
		byName[name].Pods += g.Count
		byName[name].Clusters[parsed(g.Key["cluster"]).Str] = g.Count
	}
	images := slices.AppendSeq([]*image{}, maps.Values(byName))
	slices.SortFunc(images, func(a, b *image) int {
		return cmp.Or(strings.Compare(a.Repository, b.Repository), strings.Compare(a.Image, b.Image))
	})
	r := &Report{header: []string{"image", "version", "pods", "clusters"}, data: images, none: "No pod has such an image."}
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

func newImage(name string) *image {
	i := &image{Image: name, Repository: name, Version: "latest", Clusters: map[string]int64{}}
	// A colon before the last slash is a registry's port.
	path := strings.LastIndex(name, "/") + 1
	if at := strings.IndexAny(name[path:], ":@"); at >= 0 {
		i.Repository, i.Version = name[:path+at], name[path+at+1:]
	}
	return i
}
