package report

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// lineReach is how far a line of the timeline is followed on each side of one of its changes.
	lineReach = 24 * time.Hour
	// idsAtOnce is the most IDs that a query takes.
	idsAtOnce = 1000
)

// ChangesOfLine returns, with their states, the changes that share a line of the timeline with the one of an ID.
// It looks in all of a scope, since the ID may be any cluster's, and returns the changes of the picked clusters, or with nil of all.
func (a *Asker) ChangesOfLine(ctx context.Context, scope string, namespaces, picked []string, id string) ([]searchv1alpha1.Change, error) {
	spec := searchv1alpha1.QuerySpec{Scope: scope, Namespaces: namespaces}
	found, all, err := a.findChange(ctx, spec, id)
	if err != nil {
		return nil, err
	}
	spec.Kinds, spec.Namespaces = []string{kindName(found.APIVersion, found.Kind)}, nil
	if found.Namespace != "" {
		spec.Namespaces = []string{found.Namespace}
	}
	spec.Changes = &searchv1alpha1.ChangesSpec{
		Name: found.Name, All: all, Since: &metav1.MicroTime{Time: found.Time.Add(-lineReach)}, Until: &metav1.MicroTime{Time: found.Time.Add(lineReach)},
	}
	around, err := a.pages(ctx, spec)
	if err != nil {
		return nil, err
	}
	isPicked := func(cluster string) bool { return picked == nil || slices.Contains(picked, cluster) }
	a.noteUnseen(slices.DeleteFunc(around.Members, func(m searchv1alpha1.QueryMember) bool { return !isPicked(m.Name) }), id)
	line := entry{found}
	for _, e := range timeline(around.Changes) {
		if slices.ContainsFunc(e, func(c *searchv1alpha1.Change) bool { return c.ID == id }) {
			line = e
		}
	}
	var ids []string
	for _, c := range line {
		if isPicked(c.Cluster) {
			ids = append(ids, c.ID)
		}
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("the change %s was made in %s, and in no cluster that is picked", id,
			Some(line.distinct(func(c *searchv1alpha1.Change) string { return c.Cluster }), 12))
	}
	var changes []searchv1alpha1.Change
	for spec.Changes.WithIDs = range slices.Chunk(ids, idsAtOnce) {
		status, err := a.pages(ctx, spec)
		if err != nil {
			return nil, err
		} else if len(status.Changes) < len(spec.Changes.WithIDs) {
			return nil, fmt.Errorf("some of the changes on the line of %s can no longer be read: try again", id)
		}
		changes = append(changes, status.Changes...)
	}
	return changes, nil
}

// findChange looks among the changes that are shown by default, which is quick, and then among all.
func (a *Asker) findChange(ctx context.Context, spec searchv1alpha1.QuerySpec, id string) (_ *searchv1alpha1.Change, all bool, _ error) {
	var status *searchv1alpha1.QueryStatus
	for _, all := range []bool{false, true} {
		spec.Changes = &searchv1alpha1.ChangesSpec{WithIDs: []string{id}, All: all, Since: &metav1.MicroTime{Time: time.Unix(1, 0)}}
		var err error
		if status, err = a.pages(ctx, spec); err != nil {
			return nil, false, err
		} else if len(status.Changes) > 0 {
			return &status.Changes[0], all, nil
		}
	}
	a.noteUnseen(status.Members, id)
	return nil, false, fmt.Errorf("no change has the ID %s in the clusters and namespaces that could be read: fleetlens changes lists the IDs", id)
}

// noteUnseen warns of the members that may have had a change without its being in an answer.
func (a *Asker) noteUnseen(members []searchv1alpha1.QueryMember, id string) {
	for _, m := range members {
		if m.State != searchv1alpha1.MemberCurrent {
			a.notePartial()
			a.note("Warning: not all changes in %s can be seen, so it may have had %s too: %s", m.Name, id, m.Message)
		}
	}
}
