package search

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/change"
	"fleetlens.io/fleetlens/internal/query/drift"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const hiddenNotCompared = "some objects have fields that are hidden since they may hold a Secret's values, and those were not compared"

// compare answers with drift.
func (r *run) compare(ctx context.Context, kinds []kind) error {
	found := make([]bool, len(r.driftFields))
	for _, k := range kinds {
		if err := r.checkSelectable(k); err != nil {
			return err
		} else if r.At != nil && k.String() == "secrets" {
			return invalid(specPath("at"), "the values of Secrets are not recorded, so they cannot be compared")
		}
		comparer := drift.NewComparer(k.GVK(), r.driftFields, r.driftIgnore)
		var copies []item
		for object, err := range k.objects(ctx, r.narrowing()) {
			if err := cmp.Or(err, r.err); err != nil {
				return err
			}
			if len(copies) > 0 && (object.Name() != copies[0].Name() || object.Namespace() != copies[0].Namespace()) {
				r.compareCopies(ctx, k, comparer, copies)
				copies = copies[:0]
			}
			copies = append(copies, object)
		}
		if len(copies) > 0 {
			r.compareCopies(ctx, k, comparer, copies)
		}
		for i := range found {
			found[i] = found[i] || comparer.Found[i]
		}
	}
	for i, path := range r.driftFields {
		if !found[i] && r.status.Matched > 0 {
			r.status.Warnings = append(r.status.Warnings, drift.NoSuchField+path.String())
		}
	}
	return r.err
}

// checkSelectable does for drift, which selects by itself, what a list does for a field selector.
func (r *run) checkSelectable(k kind) error {
	for _, source := range k.sources() {
		for _, want := range r.selection.In(source.Cluster).Fields {
			if !source.Selects(want.Field) {
				return apierrors.NewBadRequest("field label not supported: " + want.Field)
			}
		}
	}
	return nil
}

func (r *run) compareCopies(ctx context.Context, k kind, comparer *drift.Comparer, entries []item) {
	out := searchv1alpha1.Drift{APIVersion: k.GVR.GroupVersion().String(), Kind: k.Kind, Namespace: entries[0].Namespace(), Name: entries[0].Name()}
	from := k.reads[slices.IndexFunc(k.reads, func(r *read) bool { return r.namespace == "" || r.namespace == out.Namespace })]
	var known []item
	for _, p := range from.parts {
		at, holds := slices.BinarySearchFunc(entries, p.Name, func(e item, name string) int { return strings.Compare(e.Cluster(), name) })
		switch {
		case !p.knows(out.Namespace):
			out.Unknown = append(out.Unknown, p.Name)
		case holds:
			known = append(known, entries[at])
		default:
			out.Missing = append(out.Missing, p.Name)
		}
	}
	if !slices.ContainsFunc(known, func(one item) bool {
		return r.selection.In(one.Cluster()).Matches(one.Entry) && r.turn(ctx, one) && r.meets(ctx)
	}) {
		return
	}
	var copies []drift.Copy
	var masker drift.Masker
	hasHidden := false
	for _, one := range known {
		r.subject.turn(one)
		json := strings.Clone(r.subject.JSON())
		if r.HideSecrets && k.String() == "secrets" { // the masker puts the keys back
			json = string(appendWithout(nil, gjson.Parse(json), secretValues))
		}
		hasHidden = hasHidden || r.HideSecrets && change.HasHidden("", json)
		if k.String() == "secrets" {
			json = masker.Mask(json, gjson.GetBytes(one.AppendJSON(nil, 0), "data"))
		}
		copies = append(copies, drift.Copy{Cluster: one.Cluster(), JSON: json})
	}
	if _, byName := r.selection.Common.Exactly(cache.FieldName); !byName && drift.IsGenerated(k.GVK().GroupKind(), copies[0].JSON) {
		return
	}
	if hasHidden && !slices.Contains(r.status.Warnings, hiddenNotCompared) {
		r.status.Complete, r.status.Warnings = false, append(r.status.Warnings, hiddenNotCompared)
	}
	r.status.Matched++
	variants := comparer.Variants(copies, r.Drift.Baseline)
	out.Drifted = len(variants) > 1 || len(out.Missing) > 0
	if !out.Drifted && !r.Drift.IncludeEqual {
		return
	}
	r.status.Total++
	if !r.page.holds(int(r.status.Total)-1) || r.full() {
		return
	}
	for _, v := range variants {
		out.Variants = append(out.Variants, searchv1alpha1.Variant{Clusters: v.Clusters})
	}
	out.Fields = drift.Fields(variants)
	for _, f := range out.Fields {
		for _, value := range f.Values {
			r.replyBytes += len(f.Path) + len(value.Raw)
		}
	}
	r.status.Drift = append(r.status.Drift, out)
}
