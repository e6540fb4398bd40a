package search

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func TestTheLastChangeMayBeOfAKindThatIsNotRecorded(t *testing.T) {
	at := func(kind string, second int64) *searchv1alpha1.Change {
		return &searchv1alpha1.Change{ObjectRef: searchv1alpha1.ObjectRef{Kind: kind}, Time: metav1.NewMicroTime(time.Unix(second, 0))}
	}
	recorded, later := at("Deployment", 10), at("ConfigMap", 20)
	for name, test := range map[string]struct{ recorded, remembered, want *searchv1alpha1.Change }{
		"none is recorded":                {nil, later, later},
		"none is remembered":              {recorded, nil, recorded},
		"a later one of another kind":     {recorded, later, later},
		"an earlier one":                  {recorded, at("ConfigMap", 5), recorded},
		"the same, by a clock that gains": {recorded, at("Deployment", 11), recorded},
	} {
		if got := laterOf(test.recorded, test.remembered); got != test.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
