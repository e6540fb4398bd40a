// Package members serves the members resource: each member's labels, health and freshness.
package members

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const maxHistory = 1024

// Fleet is what the resource needs of the fleet. Its versions come from the same sequence as the cache's.
type Fleet interface {
	Open(ctx context.Context, scope string) (*fleet.Caller, error)
	Members() []*member.Member
	Scopes() []config.Scope
	Status(*member.Member) fleetv1alpha1.ClusterStatus
	Listable(context.Context, *member.Member, access.Identity) (_ []ingest.Stream, isSure bool)
	Base() int64
	Mark() int64
	RefuseFuture(version int64) error
}

// tracker turns the members' states into versioned objects. It looks at them only when someone asks.
type tracker struct {
	fleet Fleet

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
func (t *tracker) look() ([]*searchv1alpha1.Member, int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.version < t.fleet.Base() { // this replica has taken over, and its versions so far are void
		t.version = t.fleet.Mark()
		t.floor, t.history, t.members = t.version, nil, map[string]*searchv1alpha1.Member{}
	}
	present := t.fleet.Members()
	for _, name := range slices.Sorted(maps.Keys(t.members)) {
		if m := member.Find(present, name); m == nil || uidOf(m) != t.members[name].UID {
			t.record(t.members[name], nil)
			delete(t.members, name)
		}
	}
	var members []*searchv1alpha1.Member
	for _, m := range present {
		before := t.members[m.Name]
		if after := t.describe(m, before); !equality.Semantic.DeepEqual(before, after) {
			after.ResourceVersion = strconv.FormatInt(t.record(before, after), 10)
			t.members[m.Name] = after
		}
		members = append(members, t.members[m.Name])
	}
	return members, t.version
}

func (t *tracker) record(before, after *searchv1alpha1.Member) int64 {
	t.version = t.fleet.Mark()
	t.history = append(t.history, change{before, after, t.version})
	if len(t.history) > maxHistory {
		t.floor, t.history = t.history[0].version, t.history[1:]
	}
	return t.version
}

// since returns the changes after a version, and false if the history does not have them.
func (t *tracker) since(version int64) ([]change, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var changes []change
	for _, c := range t.history {
		if c.version > version {
			changes = append(changes, c)
		}
	}
	return changes, version >= t.floor && version <= t.version
}

func uidOf(m *member.Member) types.UID {
	return types.UID(strconv.FormatInt(m.Joined.UnixMicro(), 36) + "-" + strconv.FormatUint(m.ID, 36))
}

func (t *tracker) describe(m *member.Member, before *searchv1alpha1.Member) *searchv1alpha1.Member {
	described := &searchv1alpha1.Member{
		ObjectMeta: metav1.ObjectMeta{Name: m.Name, UID: uidOf(m), Labels: m.Spec().Labels, CreationTimestamp: metav1.NewTime(m.Joined)},
		Status:     searchv1alpha1.MemberStatus{ClusterStatus: t.fleet.Status(m), Writes: m.Spec().Writes},
	}
	status := &described.Status
	conditions := status.Conditions
	status.Conditions = nil
	if before != nil {
		described.ResourceVersion, status.Conditions = before.ResourceVersion, slices.Clone(before.Status.Conditions)
	}
	if meta.FindStatusCondition(conditions, fleetv1alpha1.ConditionRenewing) == nil {
		meta.RemoveStatusCondition(&status.Conditions, fleetv1alpha1.ConditionRenewing)
	}
	for _, condition := range conditions {
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	for _, resource := range status.Resources {
		if status.StaleSince == nil || resource.StaleSince.Before(status.StaleSince) {
			status.StaleSince = resource.StaleSince
		}
	}
	for _, scope := range t.fleet.Scopes() {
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
