package search

import (
	"fmt"
	"testing"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func TestTheIndexSumsOnlyWhatItsFactsTell(t *testing.T) {
	const cpu, fetched = `podRequest(object, "cpu")`, "fetched"
	for _, c := range []struct{ where, key, summed, want string }{
		{"", "''", cpu, "[cluster]"},
		{"", "object.metadata.namespace", "podRequest( object,'memory' )", "[cluster namespace]"},
		{"", "object.?spec['nodeName'].orValue(cluster)", cpu, "[cluster pod.node]"},
		{"images(object).exists(i, i.startsWith('redis'))", "object.spec.nodeName", cpu, "[cluster pod.images pod.node]"},
		{"", "object.metadata.name", cpu, fetched},
		{"", "object.spec", cpu, fetched},
		{"", "size(object.spec)", cpu, fetched},
		{"", "images(object.spec)", cpu, fetched},
		{"", cpu, cpu, fetched},
		{"cells.Status == 'Running'", "''", cpu, fetched},
		{"size(cells) > 1", "''", cpu, fetched},
		{"", "''", "podRequest(object, 'nvidia.com/gpu')", fetched},
		{"", "''", cpu + ".add(1)", fetched},
		{"", "''", "podRequest(object, " + cpu + ".isInteger() ? 'cpu' : 'memory')", fetched},
		{"", "''", "1", fetched},
	} {
		p, err := newPlan(searchv1alpha1.QuerySpec{
			Where: c.where, GroupBy: []string{"key"}, Columns: []searchv1alpha1.Column{{Name: "key", Expression: c.key}, {Name: "summed", Expression: c.summed}},
		})
		if err != nil {
			t.Fatal(err)
		}
		got := fetched
		if s, isEnough := summingOf(p); isEnough {
			got = fmt.Sprint(s.By)
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
