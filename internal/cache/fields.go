package cache

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
)

// Fields that the cache knows by name.
const (
	FieldName      = "metadata.name"
	FieldNamespace = "metadata.namespace"
	FieldNode      = "spec.nodeName"
)

// Field is a field that selectors may name.
type Field struct {
	Name string
	// paths are where the value is, if not at Name. The first that has one counts.
	paths []string
	unset string
}

func (f Field) read(object *draft) string {
	if f.paths == nil {
		return cmp.Or(object.get(f.Name).String(), f.unset)
	}
	for _, path := range f.paths {
		if value := object.get(path).String(); value != "" {
			return value
		}
	}
	return f.unset
}

func named(prefix, names string) []Field {
	var list []Field
	for name := range strings.FieldsSeq(names) {
		list = append(list, Field{Name: prefix + name})
	}
	return list
}

// SelectableFields returns the fields, besides name and namespace, by which kube-apiserver selects a resource.
// crdPaths are the selectableFields of its CRD, if it has one.
func SelectableFields(resource schema.GroupResource, crdPaths []string) []Field {
	const reference = "kind namespace name uid apiVersion resourceVersion fieldPath"
	switch resource.String() {
	case "pods":
		return slices.Concat(named("spec.", "nodeName restartPolicy schedulerName serviceAccountName"),
			[]Field{{Name: "spec.hostNetwork", unset: "false"}}, named("status.", "phase podIP nominatedNodeName"))
	case "events":
		return append(append(named("involvedObject.", reference), named("", "reason reportingComponent type")...),
			Field{Name: "source", paths: []string{"source.component", "reportingComponent"}})
	case "events.events.k8s.io":
		return append(named("regarding.", reference), named("", "reason reportingController type")...)
	case "secrets":
		return named("", "type")
	case "services":
		return named("spec.", "clusterIP type")
	case "namespaces":
		return named("status.", "phase")
	case "nodes":
		return []Field{{Name: "spec.unschedulable", unset: "false"}}
	case "replicationcontrollers", "replicasets.apps":
		return []Field{{Name: "status.replicas", unset: "0"}}
	case "jobs.batch":
		return []Field{{Name: "status.successful", paths: []string{"status.succeeded"}, unset: "0"}}
	case "certificatesigningrequests.certificates.k8s.io", "clustertrustbundles.certificates.k8s.io":
		return named("spec.", "signerName")
	case "resourceslices.resource.k8s.io":
		return named("spec.", "nodeName driver")
	}
	var list []Field
	for _, path := range crdPaths {
		list = append(list, Field{Name: strings.TrimPrefix(path, ".")})
	}
	return list
}

// Filter is a label selector and a field selector, in a member's own terms. The zero value matches everything.
type Filter struct {
	Labels labels.Requirements
	Fields fields.Requirements
}

// Matches reports whether the entry meets every requirement.
func (f *Filter) Matches(e *Entry) bool {
	var value string
	var selectable bool
	for i := range f.Fields {
		want := &f.Fields[i]
		if i == 0 || want.Field != f.Fields[i-1].Field {
			value, selectable = e.Field(want.Field)
		}
		if !selectable || (value == want.Value) == (want.Operator == selection.NotEquals) {
			return false
		}
	}
	for i := range f.Labels {
		if !f.Labels[i].Matches((*entryLabels)(e)) {
			return false
		}
	}
	return true
}

// entryLabels is Labels behind a pointer, which becomes an interface value without allocating.
type entryLabels Entry

func (l *entryLabels) Has(key string) bool              { return (*Entry)(l).Labels().Has(key) }
func (l *entryLabels) Get(key string) string            { return (*Entry)(l).Labels().Get(key) }
func (l *entryLabels) Lookup(key string) (string, bool) { return (*Entry)(l).Labels().Lookup(key) }

// LabelSelector returns the label requirements as a member takes them.
func (f *Filter) LabelSelector() string {
	return labels.NewSelector().Add(f.Labels...).String()
}

// FieldSelector returns the field requirements as a member takes them.
func (f *Filter) FieldSelector() string {
	var terms []string
	for _, want := range f.Fields {
		terms = append(terms, want.Field+string(want.Operator)+fields.EscapeValue(want.Value))
	}
	return strings.Join(terms, ",")
}

// Exactly returns the value that the filter demands of a field, if it does.
func (f *Filter) Exactly(field string) (string, bool) {
	for _, want := range f.Fields {
		if want.Field == field && want.Operator != selection.NotEquals {
			return want.Value, true
		}
	}
	return "", false
}

// OnlyValue returns the one value that a label requirement allows, if it allows just one.
func OnlyValue(want *labels.Requirement) (string, bool) {
	switch want.Operator() {
	case selection.Equals, selection.DoubleEquals, selection.In:
		if values := want.ValuesUnsorted(); len(values) == 1 {
			return values[0], true
		}
	}
	return "", false
}

// Selects reports whether the member can select its objects by a field.
func (s *Source) Selects(field string) bool {
	return field == FieldName || field == FieldNamespace || slices.ContainsFunc(s.Fields, func(f Field) bool { return f.Name == field })
}
