package fleet

import (
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// describe gives a member's selectors, with "~" for a value that names another member, or "-" if nothing can match.
func describe(s *Selection, cluster string) string {
	filter := s.In(cluster)
	if filter == nil {
		return "-"
	}
	return strings.ReplaceAll(filter.LabelSelector()+filter.FieldSelector(), elsewhere, "~")
}

func TestSelectorsReadDifferentlyInEachMember(t *testing.T) {
	for _, test := range []struct{ labels, fields, inM1, inM2, pinned string }{
		{},
		{labels: "app=web", inM1: "app=web", inM2: "app=web"},
		{labels: "app=web,fleetlens.io/cluster=m1", inM1: "app=web", inM2: "-", pinned: "m1"},
		{labels: "fleetlens.io/cluster in (m2)", inM1: "-", pinned: "m2"},
		{labels: "fleetlens.io/cluster in (m1,m2)"},
		{labels: "fleetlens.io/cluster!=m1", inM1: "-"},
		{labels: "!fleetlens.io/cluster", inM1: "-", inM2: "-"},
		{labels: "app=web@m2", inM1: "-", inM2: "app=web", pinned: "m2"},
		{labels: "app!=web@m2", inM1: "app!=~", inM2: "app!=web"},
		{labels: "app in (a@m1,b@m2)", inM1: "app in (~,a)", inM2: "app in (~,b)"},
		{labels: "app=a@m1,tier=b@m2", inM1: "-", inM2: "-"},
		{labels: "fleetlens.io/cluster=m1", fields: "metadata.name=web@m2", inM1: "-", inM2: "-", pinned: "m2"},
		{fields: "spec.nodeName=n1@m1", inM1: "spec.nodeName=n1", inM2: "-", pinned: "m1"},
		{fields: "metadata.name!=web@m1", inM1: "metadata.name!=web", inM2: "metadata.name!=~"},
		{fields: "metadata.name=ops@example.com", inM1: "metadata.name=ops@example.com", inM2: "metadata.name=ops@example.com"},
		{fields: "metadata.name=ops@m1@m2", inM1: "-", inM2: "metadata.name=ops@m1", pinned: "m2"},
	} {
		s, err := ParseSelection(test.labels, test.fields, members)
		if err != nil {
			t.Errorf("%+v: %v", test, err)
		} else if m1, m2 := describe(s, "m1"), describe(s, "m2"); m1 != test.inM1 || m2 != test.inM2 || s.Pinned != test.pinned {
			t.Errorf("%+v: got %q in m1 and %q in m2, pinned to %q", test, m1, m2, s.Pinned)
		}
	}
}

func TestABadSelectorIsRefused(t *testing.T) {
	for _, test := range [][3]string{{"app in (", "", "label selector"}, {"app=web@m9", "", "web@m9"}, {"app@m1=web", "", "label selector"}, {"", "name", "field selector"}} {
		if _, err := ParseSelection(test[0], test[1], members); !apierrors.IsBadRequest(err) || !strings.Contains(err.Error(), test[2]) {
			t.Errorf("%q: got %v", test, err)
		}
	}
}

func FuzzSelectorsReachAMemberInItsOwnTerms(f *testing.F) {
	f.Add("app=web@m1,fleetlens.io/cluster in (m1,m2),!a,b>1", "spec.nodeName=n1@m1")
	f.Add("app notin (a@m1, b@eu-west)", `metadata.name!=a\,b@m2`)
	f.Add("app in (a,b),c", "")
	f.Fuzz(func(t *testing.T, labelSelector, fieldSelector string) {
		s, err := ParseSelection(labelSelector, fieldSelector, members)
		if err != nil {
			if !apierrors.IsBadRequest(err) {
				t.Fatal(err)
			}
			return
		}
		for _, cluster := range []string{"m1", "m2", "eu", "eu-west"} {
			filter := s.In(cluster)
			if filter == nil {
				continue
			}
			if s.Pinned != "" && s.Pinned != cluster {
				t.Errorf("pinned to %s, but %s can match", s.Pinned, cluster)
			}
			sent, err := labels.ParseToRequirements(filter.LabelSelector())
			if err != nil {
				t.Fatalf("%s would refuse %q: %v", cluster, filter.LabelSelector(), err)
			}
			for _, want := range sent {
				if want.Key() == fleetv1alpha1.ClusterKey {
					t.Errorf("%s is asked for %s", cluster, &want)
				}
			}
		}
	})
}

func members(name string) bool { return slices.Contains([]string{"m1", "m2", "eu", "eu-west"}, name) }
