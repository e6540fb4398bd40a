package search

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/internal/member/discovery"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func TestWhatOthersHaveHadCachedMakesAnAnswerPartialAtWorst(t *testing.T) {
	for demanded, complete := range map[int]bool{maxReads - 1: true, maxReads: false} {
		var reads []*read
		for i := range demanded {
			reads = append(reads, &read{resource: &discovery.Resource{}, namespace: strconv.Itoa(i), unnamed: true, onDemand: true})
		}
		always := &read{resource: &discovery.Resource{}, namespace: "z", unnamed: true}
		v := &view{kindless: true, members: []searchv1alpha1.QueryMember{{Name: "m1", State: searchv1alpha1.MemberCurrent}}}
		if v.reads = v.fit(append(reads, always)); len(v.reads) != maxReads || !slices.Contains(v.reads, always) {
			t.Errorf("%d reads are kept; what is always cached is among them: %t", len(v.reads), slices.Contains(v.reads, always))
		}
		if status := v.describe(); status.Complete != complete || !strings.Contains(strings.Join(status.Warnings, " "), "cached on demand") {
			t.Errorf("with %d on demand, complete is %t, and the warnings are %q", demanded, status.Complete, status.Warnings)
		}
	}
}

func TestAForbiddenKindDoesNotHideThatAMemberIsStale(t *testing.T) {
	readOf := func(state searchv1alpha1.MemberState, message string) *read {
		return &read{resource: &discovery.Resource{}, parts: []part{{QueryMember: searchv1alpha1.QueryMember{Name: "m1", State: state, Message: message}}}}
	}
	v := &view{
		members: []searchv1alpha1.QueryMember{{Name: "m1", State: searchv1alpha1.MemberCurrent}},
		reads:   []*read{readOf(searchv1alpha1.MemberForbidden, "no nodes"), readOf(searchv1alpha1.MemberStale, "m1 is old")},
	}
	if got, want := v.describe().Warnings, []string{"m1 is old", "the answer is partial for m1: no nodes"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
