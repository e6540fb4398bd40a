package fleet

import (
	"fmt"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// elsewhere stands, in one member's selector, for a value that names another member. No object has it.
const elsewhere = "0.value-in-another-member.fleetlens.io"

var qualifiedValue = regexp.MustCompile(`[^\s,()=!<>]*@[^\s,()=!<>]*`)

// Selection is a request's selectors. They may name members, by the cluster label and by suffixes on values, so
// they read differently in each. The zero value selects everything.
type Selection struct {
	// Text is the selectors as they were given.
	Text [2]string
	// Pinned is the one member that the selectors leave, if they say so outright.
	Pinned string
	// Common is the requirements that hold in every member.
	Common cache.Filter

	clusters labels.Requirements
	// named has the filter of each member that a suffix names. All others share the one under "", if they can
	// match at all.
	named map[string]*cache.Filter
}

// ParseSelection reads a label selector and a field selector.
func ParseSelection(labelSelector, fieldSelector string, members rewrite.Members) (*Selection, error) {
	s := &Selection{Text: [2]string{labelSelector, fieldSelector}, named: map[string]*cache.Filter{}}
	parsedFields, err := fields.ParseSelector(fieldSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the field selector cannot be read: %v", err))
	}
	suffixes := []string{""}
	values := qualifiedValue.FindAllString(labelSelector, -1)
	for _, want := range parsedFields.Requirements() {
		values = append(values, want.Value)
	}
	for _, value := range values {
		if _, cluster := members.Split(value); !slices.Contains(suffixes, cluster) {
			suffixes = append(suffixes, cluster)
		}
	}
	for _, cluster := range suffixes {
		if err := s.addMember(cluster, labelSelector, parsedFields, members); err != nil {
			return nil, err
		}
	}
	s.pin()
	return s, nil
}

func (s *Selection) addMember(cluster, labelSelector string, fieldSelector fields.Selector, members rewrite.Members) error {
	inMember := func(value string) string {
		if bare, named := members.Split(value); named == "" || named == cluster {
			return bare
		}
		return elsewhere
	}
	wantLabels, err := labels.ParseToRequirements(qualifiedValue.ReplaceAllStringFunc(labelSelector, inMember))
	if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("the label selector cannot be read: %v", err))
	}
	filter, possible := &cache.Filter{}, true
	for _, want := range wantLabels {
		values := want.ValuesUnsorted()
		switch {
		case want.Key() == elsewhere:
			return apierrors.NewBadRequest("the label selector cannot be read: @CLUSTER may follow a value, but not a key")
		case want.Key() == fleetv1alpha1.ClusterKey:
			if cluster == "" {
				s.clusters = append(s.clusters, want)
			}
			continue
		case !slices.Contains(values, elsewhere):
			if cluster == "" {
				s.Common.Labels = append(s.Common.Labels, want)
			}
		case want.Operator() != selection.NotEquals && want.Operator() != selection.NotIn:
			possible = possible && slices.ContainsFunc(values, func(value string) bool { return value != elsewhere })
		}
		filter.Labels = append(filter.Labels, want)
	}
	for _, want := range fieldSelector.Requirements() {
		want.Value = inMember(want.Value)
		if want.Value == elsewhere {
			possible = possible && want.Operator == selection.NotEquals
		} else if cluster == "" {
			s.Common.Fields = append(s.Common.Fields, want)
		}
		filter.Fields = append(filter.Fields, want)
	}
	s.named[cluster] = filter
	if !possible {
		s.named[cluster] = nil
	}
	return nil
}

func (s *Selection) pin() {
	var left []string
	for cluster, filter := range s.named {
		if filter != nil {
			left = append(left, cluster)
		}
	}
	if len(left) == 1 {
		s.Pinned = left[0]
	}
	for _, want := range s.clusters {
		if value, ok := cache.OnlyValue(&want); ok && s.Pinned == "" {
			s.Pinned = value
		}
	}
	if filter := s.In(s.Pinned); s.Pinned != "" && filter != nil {
		s.Common = *filter
	}
}

// namedClusters returns the names that the label selector asks for.
func (s *Selection) namedClusters() (names []string) {
	for _, want := range s.clusters {
		if want.Operator() == selection.In {
			names = append(names, want.Values().List()...)
		}
	}
	return names
}

// In returns the selectors in one member's terms, or nil if nothing there can match.
func (s *Selection) In(cluster string) *cache.Filter {
	if s.named == nil {
		return &s.Common
	}
	for i := range s.clusters {
		if !s.clusters[i].Matches(labels.Set{fleetv1alpha1.ClusterKey: cluster}) {
			return nil
		}
	}
	if filter, ok := s.named[cluster]; ok {
		return filter
	}
	return s.named[""]
}
