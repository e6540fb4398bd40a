package search

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// resolve returns the resources that a kind stands for: one, or those of a category such as all.
func resolve(ctx context.Context, caller *fleet.Caller, catalog *discovery.Catalog, path *field.Path, kind string) ([]*discovery.Resource, error) {
	if found := spelled(catalog, kind); len(found) > 0 {
		if !found[0].Can("watch") {
			return nil, invalid(path, "%s cannot be watched, so they are not cached and cannot be searched", found[0])
		}
		return found, nil
	}
	for _, m := range caller.Members {
		if own := caller.CatalogOf(m); own == nil {
			continue
		} else if found := spelled(own, kind); len(found) > 0 {
			resource, err := caller.Resource(ctx, found[0].GVR) // the error says how to have it cached
			return []*discovery.Resource{resource}, err
		}
	}
	return nil, invalid(path, "no cluster that has answered has the kind %.100q", kind)
}

// spelled reads NAME, NAME.GROUP or NAME.VERSION.GROUP as kubectl does.
func spelled(catalog *discovery.Catalog, kind string) []*discovery.Resource {
	name, rest, qualified := strings.Cut(strings.ToLower(kind), ".")
	var named, short, category []*discovery.Resource
	for _, r := range catalog.Resources {
		inGroup := r.Preferred && (!qualified || rest == r.GVR.Group) || rest == r.GVR.Version+"."+r.GVR.Group
		switch {
		case !inGroup || name == "":
		case name == r.GVR.Resource || name == r.SingularName || strings.EqualFold(name, r.Kind):
			named = append(named, r)
		case slices.Contains(r.ShortNames, name):
			short = append(short, r)
		case slices.Contains(r.Categories, name) && r.Can("watch"):
			category = append(category, r)
		}
	}
	for _, candidates := range [][]*discovery.Resource{named, short} {
		if len(candidates) > 0 {
			return []*discovery.Resource{slices.MinFunc(candidates, byPrecedence)}
		}
	}
	return category
}

// byPrecedence settles a name that several groups have, such as events, alike in every fleet: the core group comes
// first, then groups such as apps, then Kubernetes' others, then the rest.
func byPrecedence(a, b *discovery.Resource) int {
	tier := func(group string) int {
		return slices.Index([]bool{!strings.Contains(group, "."), strings.HasSuffix(group, ".k8s.io"), true}, true)
	}
	return cmp.Or(tier(a.GVR.Group)-tier(b.GVR.Group), strings.Compare(a.GVR.Group, b.GVR.Group))
}

// namedReads returns the reads for spec.kinds.
func namedReads(ctx context.Context, caller *fleet.Caller, p *plan, members []*member.Member) ([]*read, error) {
	catalog, err := caller.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	var reads []*read
	versions := map[schema.GroupResource]string{}
	for i, kind := range p.Kinds {
		resources, err := resolve(ctx, caller, catalog, specPath("kinds").Index(i), kind)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			if version, named := versions[resource.GVR.GroupResource()]; named && version != resource.GVR.Version {
				return nil, invalid(specPath("kinds").Index(i), "%s are named in two versions", resource)
			} else if named {
				continue
			}
			versions[resource.GVR.GroupResource()] = resource.GVR.Version
			namespaces := p.Namespaces
			if !resource.Namespaced || len(namespaces) == 0 {
				namespaces = []string{""}
			}
			for _, namespace := range namespaces {
				reads = append(reads, &read{resource: resource, namespace: namespace, members: members})
			}
		}
	}
	return reads, nil
}

// cachedReads returns reads of what each member has in the cache already, so that none starts a stream.
func cachedReads(caller *fleet.Caller, members []*member.Member, namespaces []string) []*read {
	var reads []*read
	byKey := map[readKey]*read{}
	for _, m := range members {
		streams := distinct(caller.Cached(m).Streams)
		for _, s := range streams {
			within := []string{s.Namespace}
			if len(namespaces) > 0 {
				within = slices.DeleteFunc(slices.Clone(namespaces), func(namespace string) bool {
					return !s.Resource.Namespaced || s.Namespace != "" && s.Namespace != namespace
				})
			}
			for _, namespace := range within {
				key := readKey{s.Resource.GVR, namespace}
				if byKey[key] == nil {
					byKey[key] = &read{resource: s.Resource, namespace: namespace, unnamed: true, onDemand: true}
					reads = append(reads, byKey[key])
				}
				byKey[key].onDemand = byKey[key].onDemand && s.OnDemand
				byKey[key].members = append(byKey[key].members, m)
			}
		}
	}
	return reads
}

// distinct drops the streams whose objects another one has: in all namespaces, in another version, or, for events,
// in the core group.
func distinct(streams []ingest.Stream) []ingest.Stream {
	same := func(s ingest.Stream) schema.GroupResource {
		if s.Resource.GVR.Group == "events.k8s.io" {
			return schema.GroupResource{Resource: s.Resource.GVR.Resource}
		}
		return s.Resource.GVR.GroupResource()
	}
	slices.SortStableFunc(streams, func(a, b ingest.Stream) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Resource.GVR.Group, b.Resource.GVR.Group))
	})
	kept := map[schema.GroupResource][]string{}
	return slices.DeleteFunc(streams, func(s ingest.Stream) bool {
		namespaces := kept[same(s)]
		// Someone else's demand that cannot be met is no part of what is cached.
		if s.OnDemand && !s.Synced || slices.Contains(namespaces, "") || slices.Contains(namespaces, s.Namespace) {
			return true
		}
		kept[same(s)] = append(namespaces, s.Namespace)
		return false
	})
}
