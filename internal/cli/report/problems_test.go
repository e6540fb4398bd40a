package report

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func TestAProblemThatCannotBeSeenIsNotResolved(t *testing.T) {
	p := searchv1alpha1.Problem{ObjectRef: searchv1alpha1.ObjectRef{Cluster: "m1", APIVersion: "v1", Kind: "Pod", Name: "a"}, Since: metav1.Now()}
	healed := searchv1alpha1.QueryStatus{Members: []searchv1alpha1.QueryMember{{Name: "m1"}}, Kinds: []searchv1alpha1.QueryKind{{APIVersion: "v1", Kind: "Pod", Resource: "pods"}}}
	broken, blind := healed, healed
	broken.Problems, broken.Total = []searchv1alpha1.Problem{p}, 1
	blind.Unchecked = []searchv1alpha1.Unchecked{{Clusters: []string{"m1"}, What: []string{"pods"}}}
	known, got := map[string]searchv1alpha1.Problem{}, ""
	for _, status := range []searchv1alpha1.QueryStatus{broken, broken, blind, broken, healed, healed} {
		for _, change := range changesTo(known, &status, time.Time{}, true) {
			got += change.Type + " "
		}
	}
	if got != "NEW UNKNOWN NEW RESOLVED " {
		t.Errorf("the changes are %s", got)
	}
}

// flapping answers in two pages, and refuses the second at first.
type flapping struct{ refusals int }

func (f *flapping) Create(_ context.Context, q *searchv1alpha1.Query, _ metav1.CreateOptions) (*searchv1alpha1.Query, error) {
	status := searchv1alpha1.QueryStatus{Rows: []searchv1alpha1.Row{{Name: fmt.Sprint(f.refusals)}}}
	if q.Spec.Continue == "" {
		status.Continue = "more"
	} else if f.refusals > 0 {
		f.refusals--
		return nil, apierrors.NewResourceExpired("start again")
	}
	return &searchv1alpha1.Query{Status: status}, nil
}

func TestAMemberThatChangesBetweenPagesCostsNoAnswer(t *testing.T) {
	status, err := (&Asker{Queries: &flapping{2}, Notes: io.Discard}).ask(t.Context(), searchv1alpha1.QuerySpec{})
	if err != nil || len(status.Rows) != 2 || status.Rows[0].Name != "0" {
		t.Errorf("got %+v, %v; want both pages of the last attempt", status, err)
	}
}
