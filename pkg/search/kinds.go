package search

import (
	"cmp"
	"context"
	"fmt"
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
	if found := namesakes(catalog, kind); len(found) > 0 {
		return found[:1]
	}
	return slices.DeleteFunc(slices.Clone(catalog.Resources), func(r *discovery.Resource) bool {
		return !r.Preferred || !r.Can("watch") || !slices.Contains(r.Categories, strings.ToLower(kind))
	})
}

// namesakes returns the resources that a kind could mean, in kubectl's order: the core group, and then the others as
// discovery lists them. A name comes before a short name, and a whole group before the start of one.
func namesakes(catalog *discovery.Catalog, kind string) (found []*discovery.Resource) {
	name, group, qualified := strings.Cut(strings.ToLower(kind), ".")
	isNamed := func(r *discovery.Resource) bool {
		return name == r.GVR.Resource || name == r.SingularName || strings.EqualFold(name, r.Kind)
	}
	isShort := func(r *discovery.Resource) bool { return slices.Contains(r.ShortNames, name) }
	inGroup := func(r *discovery.Resource) bool {
		return r.Preferred && (!qualified || group == r.GVR.Group) || group == r.GVR.Version+"."+r.GVR.Group
	}
	inPrefix := func(r *discovery.Resource) bool {
		return r.Preferred && group != "" && strings.HasPrefix(r.GVR.Group, group)
	}
	for _, tests := range [][2]func(*discovery.Resource) bool{{isNamed, inGroup}, {isShort, inGroup}, {isNamed, inPrefix}, {isShort, inPrefix}} {
		for _, r := range catalog.Resources {
			if name == "" || !tests[0](r) || !tests[1](r) {
				continue
			} else if r.GVR.Group == "" {
				return []*discovery.Resource{r}
			}
			found = append(found, r)
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}

// noteNamesakes warns if a kind could have meant another.
func (v *view) noteNamesakes(catalog *discovery.Catalog, kind string) {
	if found := namesakes(catalog, kind); len(found) > 1 {
		v.notes = append(v.notes, fmt.Sprintf("%.100q is taken for %s, as kubectl takes it, and not for %s", kind, found[0], found[1]))
	}
}

// namedReads returns the reads for spec.kinds.
func (v *view) namedReads(ctx context.Context, p *plan, members []*member.Member) ([]*read, error) {
	caller := v.caller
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
		v.noteNamesakes(catalog, kind)
		for _, resource := range resources {
			if !strings.Contains(strings.ToLower(kind), "."+resource.GVR.Version+".") {
				resource = servedVersion(caller, members, resource)
			}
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

// servedVersion returns a resource or, if none of some members serves that version of it, a version that one does.
func servedVersion(caller *fleet.Caller, members []*member.Member, resource *discovery.Resource) *discovery.Resource {
	other := resource
	for _, m := range slices.Backward(members) {
		if catalog := caller.CatalogOf(m); catalog.Lookup(resource.GVR) != nil {
			return resource
		} else if versions := catalog.Versions(resource.GVR.GroupResource()); len(versions) > 0 {
			other = versions[0]
		}
	}
	return other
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
