package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PastPath is the path below which a scope, or a member, answers as it was at a time.
func PastPath(scope string, at time.Time) string {
	return ScopePath(scope) + PastPrefix + at.UTC().Format(time.RFC3339Nano)
}

// PastPrefix comes between a ScopePath and the time, in RFC 3339, of a PastPath.
const PastPrefix = "/at/"

// ChangesSpec asks what has changed. It goes with scope, kinds, clusters, namespaces, labelSelector, limit and continue.
// The label selector picks the objects that had the labels before or after the change.
type ChangesSpec struct {
	// Since is the time after which to look. The default is an hour before until.
	// +optional
	Since *metav1.MicroTime `json:"since,omitempty"`
	// Until is the last moment to look at. The default is now.
	// +optional
	Until *metav1.MicroTime `json:"until,omitempty"`
	// Name keeps only the objects of this name.
	// +optional
	Name string `json:"name,omitempty"`
	// All also returns what controllers did in turn. Without it, the answer has what people and deployers did, and
	// changes of health.
	// +optional
	All bool `json:"all,omitempty"`
	// WithIDs keeps only the changes with these IDs, at most 1000, and adds their states.
	// +listType=atomic
	// +optional
	WithIDs []string `json:"withIDs,omitempty"`
	// CountBy adds to the first page a histogram of all the changes, in intervals of this length. It must be at least
	// 1s, and make at most 500 intervals. It does not go with withIDs.
	// +optional
	CountBy *metav1.Duration `json:"countBy,omitempty"`
}

// ChangeType is what happened to an object.
// +enum
type ChangeType string

const (
	// ChangeCreated is an object that came to be.
	ChangeCreated ChangeType = "Created"
	// ChangeUpdated is an object of which some fields changed.
	ChangeUpdated ChangeType = "Updated"
	// ChangeDeleted is an object that ceased to be.
	ChangeDeleted ChangeType = "Deleted"
)

// HealthRecovered is the health of a change that ends an object's trouble.
const HealthRecovered = "Recovered"

// Change is one change to one object.
type Change struct {
	// ID is the same on every replica that has seen the change.
	ID string `json:"id"`
	// Time is when Fleetlens learnt of it, which is a moment after it happened unless since is set.
	Time metav1.MicroTime `json:"time"`
	// Since is set for a change that was found after a gap. It happened between since and time, perhaps in several steps.
	// +optional
	Since *metav1.MicroTime `json:"since,omitempty"`

	ObjectRef `json:",inline"`

	// Type is what happened.
	Type ChangeType `json:"type"`
	// Manager is the field manager that made the change, as far as the object's managed fields tell. It may be empty.
	Manager string `json:"manager"`
	// User is who made the change, if that is known, as it is for a write through Fleetlens.
	// +optional
	User string `json:"user,omitempty"`
	// Fields are those that an update has changed. Timestamps that controllers keep are left out.
	// +listType=atomic
	Fields []ChangedField `json:"fields"`
	// MoreFields counts those that were too many to keep.
	// +optional
	MoreFields int32 `json:"moreFields,omitempty"`
	// Health is set if the object's health changed: to one word for its trouble, such as NotReady, or to Recovered.
	// +optional
	Health string `json:"health,omitempty"`
	// Reconstructed is set for a change that was not recorded, but worked out from what the cluster remembers.
	// +optional
	Reconstructed bool `json:"reconstructed,omitempty"`
	// Message says what a reconstructed change was, and what it is known from.
	// +optional
	Message string `json:"message,omitempty"`
	// Group is equal for the same change in other members, and for the same change of health in one workload's pods.
	Group string `json:"group"`
	// States is set for a change that was asked for by its ID, if they are known.
	// +optional
	States *ChangeStates `json:"states,omitempty"`
}

// ChangeStates are an object before and after a change, with the same values hidden as in its fields. For a
// reconstructed rollout, they have only spec.template.
type ChangeStates struct {
	// Before is null for a creation.
	Before Value `json:"before"`
	// After is null for a deletion.
	After Value `json:"after"`
}

// ChangedField is one field of a change.
type ChangedField struct {
	// Path is written as in DriftField.
	Path string `json:"path"`
	// Before is the value that it had, or null if it had none.
	Before Value `json:"before"`
	// After is the value that it got, or null if it was removed.
	After Value `json:"after"`
	// Hidden is set if the values are not known, and before and after only stand for them. A Secret's never are.
	// +optional
	Hidden bool `json:"hidden,omitempty"`
}

// HistoryStatus says how far an answer about changes reaches.
type HistoryStatus struct {
	// Since and Until are the times that were looked at. To follow changes, ask again with until as since.
	Since metav1.MicroTime `json:"since"`
	// Until is at most the time up to which the record has been written.
	Until metav1.MicroTime `json:"until"`
	// RecordedSince is the earliest time of which anything that was asked for is recorded. It is not set if nothing is.
	// +optional
	RecordedSince *metav1.MicroTime `json:"recordedSince,omitempty"`
	// Gaps are the times within the answer's in which something that was asked for was not recorded.
	// +listType=atomic
	// +optional
	Gaps []Gap `json:"gaps,omitempty"`
	// Histogram is set if countBy was.
	// +optional
	Histogram *Histogram `json:"histogram,omitempty"`
}

// Histogram counts the changes of all pages, by member and by time.
type Histogram struct {
	// Start is when the first interval begins: the last multiple of countBy, from 1970, that is not after since.
	Start metav1.MicroTime `json:"start"`
	// CountedSince is the time after which changes are counted. It is since, unless more than 100000 are recorded.
	CountedSince metav1.MicroTime `json:"countedSince"`
	// CountedUntil is the last moment that is counted. It is until, unless the record is ahead of the server's clock.
	CountedUntil metav1.MicroTime `json:"countedUntil"`
	// Clusters are the members that have changes, by name.
	// +listType=atomic
	// +optional
	Clusters []ChangeCounts `json:"clusters,omitempty"`
}

// ChangeCounts has a count for each interval, oldest first, of three sorts of changes in one member.
type ChangeCounts struct {
	// Cluster is the member.
	Cluster string `json:"cluster"`
	// Changes are those that leave their object's health as it was.
	// +listType=atomic
	Changes []int32 `json:"changes"`
	// Failures are those with which an object's trouble began.
	// +listType=atomic
	Failures []int32 `json:"failures"`
	// Recoveries are those with which it ended.
	// +listType=atomic
	Recoveries []int32 `json:"recoveries"`
}

// Gap is a time in which some resources of some members were not recorded. What differed afterwards is among the
// changes, unless the record begins there. What was changed and changed back is lost.
type Gap struct {
	Unchecked `json:",inline"`

	// Since is when it began.
	Since metav1.MicroTime `json:"since"`
	// Until is when it ended. It is not set while the gap lasts.
	// +optional
	Until *metav1.MicroTime `json:"until,omitempty"`
}
