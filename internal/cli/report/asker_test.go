package report

import (
	"context"
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/query/drift"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// answer is the reply to every query.
type answer searchv1alpha1.QueryStatus

func (a answer) Create(context.Context, *searchv1alpha1.Query, metav1.CreateOptions) (*searchv1alpha1.Query, error) {
	return &searchv1alpha1.Query{Status: searchv1alpha1.QueryStatus(a)}, nil
}

func (a answer) asker() *Asker { return &Asker{Queries: a, Notes: io.Discard} }

func TestLookingAtNothingIsNotSuccess(t *testing.T) {
	current, stale := searchv1alpha1.QueryMember{State: searchv1alpha1.MemberCurrent}, searchv1alpha1.QueryMember{State: searchv1alpha1.MemberStale}
	two, spec := []searchv1alpha1.QueryMember{current, current}, searchv1alpha1.QuerySpec{Drift: &searchv1alpha1.DriftSpec{}}
	for want, a := range map[string]answer{
		"takes 2 clusters":  {Members: two[:1], Matched: 1},
		"cannot compare":    {Members: []searchv1alpha1.QueryMember{current, stale, stale}, Matched: 1},
		"no object matches": {Members: two},
		"check its path":    {Members: two, Matched: 1, Warnings: []string{drift.NoSuchField + "spec.replica"}},
	} {
		if _, _, err := a.asker().Drift(t.Context(), spec, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, _, err := (answer{Members: two, Matched: 1}).asker().Drift(t.Context(), spec, ""); err != nil {
		t.Errorf("copies that agree: %v", err)
	}
	if _, err := (answer{Complete: true}).asker().Problems(t.Context(), searchv1alpha1.QuerySpec{}); err == nil {
		t.Error("no cluster was searched for problems, and that is no error")
	}
}

func TestMutualOwnersAreDrawnInProportionToTheirEdges(t *testing.T) {
	var a answer
	for i := range 30 {
		uid := strconv.Itoa(i)
		for _, other := range a.Rows {
			a.Edges = append(a.Edges, searchv1alpha1.Edge{From: uid, To: other.UID, Type: searchv1alpha1.EdgeOwns},
				searchv1alpha1.Edge{From: other.UID, To: uid, Type: searchv1alpha1.EdgeOwns})
		}
		a.Rows = append(a.Rows, searchv1alpha1.Row{UID: uid, Name: uid, APIVersion: "v1", Kind: "ConfigMap"})
	}
	report, err := a.asker().Tree(t.Context(), searchv1alpha1.QuerySpec{}, searchv1alpha1.ObjectName{Cluster: "m1", Namespace: "a"}, false)
	if err != nil {
		t.Fatal(err)
	}
	if lines := len(report.rows); lines < len(a.Rows) || lines > 4*len(a.Edges) {
		t.Errorf("%d lines for %d edges", lines, len(a.Edges))
	}
}

func TestNoPartOfACSVCellIsAFormula(t *testing.T) {
	for cell, want := range map[string]string{
		"=1": "'=1", " +1": "' +1", "-1.5": "-1.5", "-1+1": "'-1+1", "a-b=c": "a-b=c",
		"a;=1;@b": "a;'=1;'@b", `a; "=1`: `a;' "=1`, "a;\u00a0=1": "a;'\u00a0=1", "a;＝1": "a;'＝1",
		"a\t=1": `a\t=1`, "a\r\n=1": `a\r\n=1`,
	} {
		var out strings.Builder
		if err := (&Report{header: []string{cell}}).Print(&out, io.Discard, "csv", false); err != nil {
			t.Fatal(err)
		}
		if got, err := csv.NewReader(strings.NewReader(out.String())).Read(); err != nil || got[0] != want {
			t.Errorf("%q became %q, want %q: %v", cell, got, want, err)
		}
	}
}
