// Package roster serves the members resource: each member's labels, health and freshness.
package roster

import (
	"maps"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const maxHistory = 1024

// roster turns the members' states into versioned objects. It looks at them only when someone asks.
type roster struct {
	fleet *fleet.Fleet

	mu      sync.Mutex
	members map[string]*searchv1alpha1.Member
	history []change
	// The history has every change after floor, up to version.
	floor, version int64
}

type change struct {
	before, after *searchv1alpha1.Member
	version       int64
}

// look returns the members by name, and their version. The objects are shared.
func (r *roster) look() ([]*searchv1alpha1.Member, int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.version < r.fleet.Cache.Base() { // this replica has taken over, and its versions so far are void
		r.version = r.fleet.Cache.Mark()
		r.floor, r.history, r.members = r.version, nil, map[string]*searchv1alpha1.Member{}
	}
	present := r.fleet.Inventory.Members()
	for _, name := range slices.Sorted(maps.Keys(r.members)) {
		if m := member.Find(present, name); m == nil || uidOf(m) != r.members[name].UID {
			r.record(r.members[name], nil)
			delete(r.members, name)
		}
	}
	var members []*searchv1alpha1.Member
	for _, m := range present {
		before := r.members[m.Name]
		if after := r.describe(m, before); !equality.Semantic.DeepEqual(before, after) {
			after.ResourceVersion = strconv.FormatInt(r.record(before, after), 10)
			r.members[m.Name] = after
		}
		members = append(members, r.members[m.Name])
	}
	return members, r.version
}

func (r *roster) record(before, after *searchv1alpha1.Member) int64 {
	r.version = r.fleet.Cache.Mark()
	if r.history = append(r.history, change{before, after, r.version}); len(r.history) > maxHistory {
		r.floor, r.history = r.history[0].version, r.history[1:]
	}
	return r.version
}

// since returns the changes after a version, and false if the history does not have them.
func (r *roster) since(version int64) ([]change, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var changes []change
	for _, c := range r.history {
		if c.version > version {
			changes = append(changes, c)
		}
	}
	return changes, version >= r.floor && version <= r.version
}

func uidOf(m *member.Member) types.UID {
	return types.UID(strconv.FormatInt(m.Joined.UnixMicro(), 36) + "-" + strconv.FormatUint(m.ID, 36))
}

func (r *roster) describe(m *member.Member, before *searchv1alpha1.Member) *searchv1alpha1.Member {
	described := &searchv1alpha1.Member{
		ObjectMeta: metav1.ObjectMeta{Name: m.Name, UID: uidOf(m), Labels: m.Spec().Labels, CreationTimestamp: metav1.NewTime(m.Joined)},
		Status:     searchv1alpha1.MemberStatus{ClusterStatus: r.fleet.Status(m), Writes: m.Spec().Writes},
	}
	status := &described.Status
	conditions := status.Conditions
	if status.Conditions = nil; before != nil {
		described.ResourceVersion, status.Conditions = before.ResourceVersion, slices.Clone(before.Status.Conditions)
	}
	for _, condition := range conditions {
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	for _, resource := range status.Resources {
		if status.StaleSince == nil || resource.StaleSince.Before(status.StaleSince) {
			status.StaleSince = resource.StaleSince
		}
	}
	for _, scope := range r.fleet.Scopes() {
		if scope.Targets.Matches(m.Spec()) {
			status.Scopes = append(status.Scopes, scope.Name)
		}
	}
	return described
}

// event returns a change as a watcher with a selector sees it. Its type is empty if they do not.
func (c change) event(selects func(*searchv1alpha1.Member) bool) (watch.EventType, *searchv1alpha1.Member) {
	was, is := c.before != nil && selects(c.before), c.after != nil && selects(c.after)
	switch {
	case was && is:
		return watch.Modified, c.after
	case is:
		return watch.Added, c.after
	case was:
		last := c.before.DeepCopy()
		last.ResourceVersion = strconv.FormatInt(c.version, 10)
		return watch.Deleted, last
	}
	return "", nil
}
