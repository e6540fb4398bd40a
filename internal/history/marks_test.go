package history

import (
	"fmt"
	"slices"
	"testing"
)

func TestMarksAreTheNewestChangesOfAllParts(t *testing.T) {
	r := newRig(t)
	r.start()
	r.list()
	r.settle()
	for i, namespace := range []string{"a", "a", "b", "c", "a", "b", "b", "c", "a"} {
		r.watch(r.object(namespace, "settings", namespace, fmt.Sprintf(`"data":{"k":"%d"}`, i)), false)
	}
	var want []Mark
	for _, c := range r.changes() {
		if c.Namespace != "c" {
			want = append(want, Mark{Time: c.Time.UnixMicro(), Cluster: "m1"})
		}
	}
	if len(want) != 7 {
		t.Fatalf("%d changes are recorded", len(want))
	}
	streams := []*Stream{r.settle()}
	for limit := 1; limit <= len(want)+1; limit++ {
		got, err := r.Marks(t.Context(), Search{Parts: []Part{{Streams: streams, Namespace: "a"}, {Streams: streams, Namespace: "b"}}, Until: r.time(), All: true, Limit: limit})
		if err != nil || !slices.Equal(got, want[:min(limit, len(want))]) {
			t.Errorf("with the limit %d: got %v, %v; want the first of %v", limit, got, err, want)
		}
	}
}
