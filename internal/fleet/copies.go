package fleet

import (
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// This file keeps a client from taking one member's copy of a name for another's.

// AmbiguousError is the refusal of a name that several members hold. It is not a 409, which clients would retry.
type AmbiguousError struct {
	*apierrors.StatusError
	Clusters []string
}

func (c *Caller) ambiguous(resource *discovery.Resource, name string, clusters []string) error {
	everyCopy := "to act on every copy, select them with -l in the context " + fleetv1alpha1.ScopeQualified
	if len(c.outside) > 0 { // that context reaches further than this one
		everyCopy += fmt.Sprintf(", adding '%s in (%s)'", fleetv1alpha1.ClusterKey, strings.Join(clusters, ","))
	}
	return AmbiguousError{Errorf(http.StatusBadRequest, "%s %q exists in %d clusters: name one of %s; %s",
		resource, name, len(clusters), choices(name, clusters), everyCopy), clusters}
}

func choices(name string, clusters []string) string {
	var names []string
	for _, cluster := range clusters {
		names = append(names, rewrite.Join(name, cluster))
	}
	return strings.Join(names, ", ")
}

// FirstShared returns the first name that several of some entries have, which are in key order, and their members.
func FirstShared(entries iter.Seq[*cache.Entry]) (name string, clusters []string) {
	var first *cache.Entry
	for e := range entries {
		switch {
		case first != nil && e.Name() == first.Name() && e.Namespace() == first.Namespace():
			clusters = append(clusters, e.Cluster())
		case len(clusters) > 1:
			return first.Name(), clusters
		default:
			first, clusters = e, append(clusters[:0], e.Cluster())
		}
	}
	if len(clusters) < 2 {
		return "", nil
	}
	return first.Name(), clusters
}

func (c *Caller) checkOneCopy(read Read, entries iter.Seq[*cache.Entry]) error {
	if !read.OneCopy {
		return nil
	}
	if name, clusters := FirstShared(entries); name != "" {
		return c.ambiguous(read.Resource, name, clusters)
	}
	return nil
}

// CheckNames refuses a listing if a request for one of its objects by name would be, whether or not the selectors
// match the other copies.
func (c *Caller) CheckNames(l *Listing) error {
	if l.Fetched {
		return c.checkOneCopy(Read{Resource: l.Resource, OneCopy: true}, l.After(cache.Key{}))
	}
	for e := range l.After(cache.Key{}) {
		var clusters []string
		for _, other := range l.Collection.Copies(e.Namespace(), e.Name()) {
			if l.included[other.Source().Member] {
				clusters = append(clusters, other.Cluster())
			}
		}
		if len(clusters) > 1 {
			return c.ambiguous(l.Resource, e.Name(), clusters)
		}
	}
	return nil
}

// findHolders starts a OneCopy watch from its snapshot.
func (w *cacheWatch) findHolders() error {
	if !w.OneCopy {
		return nil
	}
	w.holders = map[string]string{}
	for e := range w.After(cache.Key{}) {
		w.holders[e.Namespace()] = e.Cluster()
	}
	return w.caller.checkOneCopy(w.Read, w.After(cache.Key{}))
}

// followHolder ends a OneCopy watch in place of a change that brings a second copy.
func (w *cacheWatch) followHolder(change Change) error {
	if !w.OneCopy {
		return nil
	}
	e := change.Entry
	switch holder := w.holders[e.Namespace()]; {
	case holder != "" && holder != e.Cluster():
		return w.caller.ambiguous(w.Resource, e.Name(), slices.Sorted(slices.Values([]string{holder, e.Cluster()})))
	case change.Type == watch.Deleted:
		delete(w.holders, e.Namespace())
	default:
		w.holders[strings.Clone(e.Namespace())] = e.Cluster()
	}
	return nil
}
