package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:onlyVerbs=create
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Query is a question about the objects that the caller may list. Creating one returns it with the answer in its
// status, and stores nothing.
//
// A bad spec is a 422 with a cause for each field. The cause for a CEL expression that does not compile has a
// message that starts with "LINE:COLUMN: ", both counted from 1, in characters.
type Query struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the question.
	Spec QuerySpec `json:"spec"`
	// Status is the answer.
	// +optional
	Status QueryStatus `json:"status,omitzero"`
}

// QuerySpec picks objects, and says what to return of them. An object must meet every filter that is set. At most
// one of groupBy, related, drift, changes, problems, check and releases may be set. The last three go with scope, at, clusters,
// namespaces, labelSelector and limit only, and answer in one page.
type QuerySpec struct {
	// Scope is the scope, or the member, to search. The caller must be allowed to use it. The default is view.
	// +optional
	Scope string `json:"scope,omitempty"`
	// At asks about the fleet as it was at a time, which the server must have recorded.
	// +optional
	At *metav1.MicroTime `json:"at,omitempty"`
	// Kinds are spelled as for kubectl: pods, deploy, deployments.apps, Node. A kind that is cached on demand is
	// cached by naming it. Empty means all that is cached already.
	// +listType=atomic
	// +optional
	Kinds []string `json:"kinds,omitempty"`
	// Clusters picks among the scope's members.
	// +optional
	Clusters fleetv1alpha1.ClusterSelector `json:"clusters,omitzero"`
	// Namespaces limits namespaced kinds to these namespaces. Empty means all, which takes the right to list in all.
	// +listType=atomic
	// +optional
	Namespaces []string `json:"namespaces,omitempty"`
	// LabelSelector is a label selector, as for a list.
	// +optional
	LabelSelector string `json:"labelSelector,omitempty"`
	// FieldSelector is a field selector, as for a list.
	// +optional
	FieldSelector string `json:"fieldSelector,omitempty"`
	// Text is words. Each must occur, in any letter case, in the name, the namespace, a label, an annotation or an
	// image.
	// +optional
	Text string `json:"text,omitempty"`
	// Exact has each word of text match a whole name, namespace, label, annotation or image, and not a part of one.
	// +optional
	Exact bool `json:"exact,omitempty"`
	// Where is a CEL expression that must be true. It may use object, cells (the object's Table row, by column
	// name), cluster (the member's name) and now.
	// +optional
	Where string `json:"where,omitempty"`
	// Columns are values to compute for each object.
	// +listType=atomic
	// +optional
	Columns []Column `json:"columns,omitempty"`
	// Sort lists what to order by, each with a leading "-" to descend. For rows, that is the name of a column, of a
	// cell, or one of cluster, kind, namespace, name and created; ties go by kind, namespace, name and cluster. For
	// groups, it is count, an entry of groupBy or the name of a summed column, and the default is -count. Numbers,
	// quantities and ages are ordered by value.
	// +listType=atomic
	// +optional
	Sort []string `json:"sort,omitempty"`
	// Limit is the most rows, groups or drifted objects to return. The default is 100, and the most is 10000. For
	// problems, check and releases, the default and the most are 50000.
	// +optional
	Limit int32 `json:"limit,omitempty"`
	// Continue is status.continue of the page before. The rest of the spec, but for limit, must be the same.
	// +optional
	Continue string `json:"continue,omitempty"`
	// Offset is how many results to skip. Unlike continue, it reads the newest snapshot.
	// +optional
	Offset int32 `json:"offset,omitempty"`
	// IncludeObject adds the whole object to each row. A Secret comes without its values.
	// +optional
	IncludeObject bool `json:"includeObject,omitempty"`
	// HideSecrets goes with every other field. It hides all that the history does: a Secret's annotations, a Secret
	// that another object holds or quotes, and a Helm release in a ConfigMap. Those read "(hidden)", to text and to
	// expressions too, as do the values of a Secret's keys.
	// +optional
	HideSecrets bool `json:"hideSecrets,omitempty"`

	// GroupBy asks for groups instead of rows. It lists columns, cells, or cluster, kind, namespace and name. An
	// object whose column is a list counts once in the group of each distinct item. The other columns are summed.
	// +listType=atomic
	// +optional
	GroupBy []string `json:"groupBy,omitempty"`
	// Related asks for an object and what belongs with it, as rows and edges. It goes with scope, columns, limit and
	// includeObject only.
	// +optional
	Related *ObjectName `json:"related,omitempty"`
	// Drift asks how the objects of one kind, namespace and name differ between members. An object is compared if
	// any of its copies meets the filters. It needs kinds, and does not go with columns, sort or includeObject.
	// +optional
	Drift *DriftSpec `json:"drift,omitempty"`
	// AllKinds has related look for what its object owns in every kind, and not only in those that are cached already.
	// +optional
	AllKinds bool `json:"allKinds,omitempty"`
	// Problems asks what is broken.
	// +optional
	Problems *ProblemsSpec `json:"problems,omitempty"`
	// Check asks for findings about configuration.
	// +optional
	Check *CheckSpec `json:"check,omitempty"`
	// Releases asks for Helm releases, which are read from the members as the caller.
	// +optional
	Releases *ReleasesSpec `json:"releases,omitempty"`
	// Changes asks what has changed, newest first.
	// +optional
	Changes *ChangesSpec `json:"changes,omitempty"`
}

// Column is a value computed for each object.
type Column struct {
	// Name is the value's key in a row, and what sort and groupBy call it.
	Name string `json:"name"`
	// Expression is CEL, over the same variables as where.
	Expression string `json:"expression"`
}

// ObjectName names one object of one member.
type ObjectName struct {
	// Cluster is the member.
	Cluster string `json:"cluster"`
	// Kind is spelled as in spec.kinds.
	Kind string `json:"kind"`
	// Namespace is ignored for a kind that has none.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name in its member.
	Name string `json:"name"`
}

// DriftSpec says what to compare. A path is written as in DriftField, and covers all below it. In a path, [*]
// stands for any item of a list or key of a map.
type DriftSpec struct {
	// Baseline is the member that the others are held against. Without one, it is the most common variant.
	// +optional
	Baseline string `json:"baseline,omitempty"`
	// Fields limits the comparison to these paths. It can bring in what is ignored by default, such as status.
	// +listType=atomic
	// +optional
	Fields []string `json:"fields,omitempty"`
	// Ignore lists paths to leave out, on top of status and what a cluster allocates.
	// +listType=atomic
	// +optional
	Ignore []string `json:"ignore,omitempty"`
	// IncludeEqual also returns the objects that have not drifted.
	// +optional
	IncludeEqual bool `json:"includeEqual,omitempty"`
}

// QueryStatus is the answer to a Query.
type QueryStatus struct {
	// Total is the number of rows, groups or drifted objects on all pages together.
	Total int64 `json:"total"`
	// Matched is the number of objects that met the filters. For drift, the copies of one object count as one.
	Matched int64 `json:"matched"`
	// Complete is false if a member was stale, unsynced or left out, or if related stopped at its limit.
	Complete bool `json:"complete"`
	// Members lists the members that were searched, by name.
	// +listType=atomic
	// +optional
	Members []QueryMember `json:"members,omitempty"`
	// Warnings say in what ways the answer is partial or stale. They are also sent as Warning headers.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`
	// UnknownNamespaces are those of spec.namespaces that none of the clusters has, each with a warning too. It is on
	// the first page, and only if the caller may list the namespaces of every cluster.
	// +listType=atomic
	// +optional
	UnknownNamespaces []string `json:"unknownNamespaces,omitempty"`
	// Unevaluated counts the objects on which an expression failed, as it does on a field that they lack. Such an
	// object does not match where, and has null in a column.
	// +listType=atomic
	// +optional
	Unevaluated []Unevaluated `json:"unevaluated,omitempty"`
	// Continue is set if there is another page.
	// +optional
	Continue string `json:"continue,omitempty"`
	// Kinds describes the kinds that were searched.
	// +listType=atomic
	// +optional
	Kinds []QueryKind `json:"kinds,omitempty"`

	// Rows are the objects. For related, the first is the object that was named.
	// +listType=atomic
	// +optional
	Rows []Row `json:"rows,omitempty"`
	// Edges say how the rows of related belong together.
	// +listType=atomic
	// +optional
	Edges []Edge `json:"edges,omitempty"`
	// Groups answer groupBy.
	// +listType=atomic
	// +optional
	Groups []Group `json:"groups,omitempty"`
	// Drift answers drift, ordered by kind, namespace and name.
	// +listType=atomic
	// +optional
	Drift []Drift `json:"drift,omitempty"`
	// Problems answer problems. The roots come first, the most severe before the others.
	// +listType=atomic
	// +optional
	Problems []Problem `json:"problems,omitempty"`
	// Pods come with problems, for each member whose pods were seen. They count every pod, whatever the filters.
	// +listType=atomic
	// +optional
	Pods []PodCount `json:"pods,omitempty"`
	// Findings answer check, the most severe first.
	// +listType=atomic
	// +optional
	Findings []Finding `json:"findings,omitempty"`
	// Verdicts answer check.upgrade.
	// +listType=atomic
	// +optional
	Verdicts []UpgradeVerdict `json:"verdicts,omitempty"`
	// Releases answer releases, by namespace, name and cluster.
	// +listType=atomic
	// +optional
	Releases []Release `json:"releases,omitempty"`
	// Unchecked says where problems, check, releases or related did not look.
	// +listType=atomic
	// +optional
	Unchecked []Unchecked `json:"unchecked,omitempty"`
	// Changes answer spec.changes. Total counts only those of the page.
	// +listType=atomic
	// +optional
	Changes []Change `json:"changes,omitempty"`
	// History says how far they reach, and where they have gaps.
	// +optional
	History *HistoryStatus `json:"history,omitempty"`
}

// MemberState is how far a member's part of an answer can be trusted.
// +enum
type MemberState string

const (
	// MemberCurrent is a member whose objects are all there, and current.
	MemberCurrent MemberState = "Current"
	// MemberStale is a member whose objects are there as they were last seen.
	MemberStale MemberState = "Stale"
	// MemberForbidden is a member that does not let the caller list some or all of what was asked for.
	MemberForbidden MemberState = "Forbidden"
	// MemberLeftOut is a member of which some or all objects are not known: it has not synced, they are not
	// cached, or it could not be asked for the caller's rights.
	MemberLeftOut MemberState = "LeftOut"
)

// QueryMember is one member's part in an answer.
type QueryMember struct {
	// Name is the member's name.
	Name string `json:"name"`
	// State is the worst over the kinds and namespaces searched.
	State MemberState `json:"state"`
	// Message explains a state other than Current.
	// +optional
	Message string `json:"message,omitempty"`
}

// Unevaluated counts the objects on which one expression failed.
type Unevaluated struct {
	// Field is where the expression is, such as spec.where or spec.columns[0].expression.
	Field string `json:"field"`
	// Objects is how many. A column that is neither sorted by nor in a group is evaluated only for the page.
	Objects int64 `json:"objects"`
	// Message is the first failure, such as "no such key: nodName".
	Message string `json:"message"`
}

// QueryKind is a kind that was searched.
type QueryKind struct {
	// APIVersion is the group and version, as in a row.
	APIVersion string `json:"apiVersion"`
	// Kind is the kind, as in a row.
	Kind string `json:"kind"`
	// Resource is the plural name, as in a URL.
	Resource string `json:"resource"`
	// Namespaced says whether its objects have a namespace.
	Namespaced bool `json:"namespaced"`
	// Cells defines the cells of its rows, in the members' own order.
	// +listType=atomic
	// +optional
	Cells []metav1.TableColumnDefinition `json:"cells,omitempty"`
}

// Row is one object of one member.
type Row struct {
	// Cluster is the member that holds the object.
	Cluster string `json:"cluster"`
	// APIVersion is the object's group and version.
	APIVersion string `json:"apiVersion"`
	// Kind is the object's kind.
	Kind string `json:"kind"`
	// Namespace is the object's namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name in its member.
	Name string `json:"name"`
	// UID is the object's UID.
	UID string `json:"uid"`
	// Created is the object's creation time.
	Created metav1.Time `json:"created"`
	// Cells is the object's Table row, by the names in status.kinds.
	// +optional
	Cells map[string]Value `json:"cells,omitempty"`
	// Columns holds the values of spec.columns, by name. Quantities, durations and times are strings.
	// +optional
	Columns map[string]Value `json:"columns,omitempty"`
	// Matches says where the words of text were found, such as "image nginx:1.25" or "annotation team".
	// +listType=atomic
	// +optional
	Matches []string `json:"matches,omitempty"`
	// Object is the whole object, if includeObject is set.
	// +optional
	Object *Value `json:"object,omitempty"`
}

// EdgeType says how two objects belong together.
// +enum
type EdgeType string

const (
	// EdgeOwns leads from an owner to what it owns.
	EdgeOwns EdgeType = "Owns"
	// EdgeSelects leads from a Service to a pod.
	EdgeSelects EdgeType = "Selects"
	// EdgeRunsOn leads from a pod to its node.
	EdgeRunsOn EdgeType = "RunsOn"
	// EdgeUses leads from a pod to a ConfigMap, Secret or claim.
	EdgeUses EdgeType = "Uses"
	// EdgeReports leads from an object to an event about it.
	EdgeReports EdgeType = "Reports"
)

// Edge joins two rows.
type Edge struct {
	// From is the UID of a row.
	From string `json:"from"`
	// To is the UID of a row.
	To string `json:"to"`
	// Type says how they belong together.
	Type EdgeType `json:"type"`
}

// Group is the objects that agree on everything in groupBy.
type Group struct {
	// Key holds the group's value for each entry of groupBy.
	Key map[string]Value `json:"key"`
	// Count is the number of objects.
	Count int64 `json:"count"`
	// Sums holds the sum of each column that is not in groupBy: a number, or a string such as "1500m" if any value
	// was a quantity or a string that reads as one. A list adds each of its items.
	// +optional
	Sums map[string]Value `json:"sums,omitempty"`
}

// Drift compares the copies of one object. Each member searched is in one variant, in missing or in unknown.
type Drift struct {
	// APIVersion is the object's group and version.
	APIVersion string `json:"apiVersion"`
	// Kind is the object's kind.
	Kind string `json:"kind"`
	// Namespace is the object's namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name.
	Name string `json:"name"`
	// Drifted is true if there are several variants, or a member lacks the object.
	Drifted bool `json:"drifted"`
	// Variants are the sets of members that agree. The baseline's comes first, then the larger before the smaller.
	// +listType=atomic
	// +optional
	Variants []Variant `json:"variants,omitempty"`
	// Missing lists the members that do not have the object.
	// +listType=atomic
	// +optional
	Missing []string `json:"missing,omitempty"`
	// Unknown lists the members that are stale, forbidden or left out.
	// +listType=atomic
	// +optional
	Unknown []string `json:"unknown,omitempty"`
	// Fields are where the variants differ, by path.
	// +listType=atomic
	// +optional
	Fields []DriftField `json:"fields,omitempty"`
}

// Variant is members whose copies of an object agree.
type Variant struct {
	// Clusters are the members, by name.
	// +listType=atomic
	Clusters []string `json:"clusters"`
}

// DriftField is a field that differs.
type DriftField struct {
	// Path is such as spec.template.spec.containers[name=web].image or metadata.labels[app.kubernetes.io/name].
	Path string `json:"path"`
	// Values holds the field's value in each variant, in their order. It is null where the field is not set.
	// +listType=atomic
	Values []Value `json:"values"`
}
