package rewrite

import (
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// role is what a field has to do with the fleet.
type role int

const (
	container    role = iota // it only holds other fields
	ownName                  // the object's name, or the start of it
	reference                // the name of another object in the same member
	copiedName               // text that cannot contain "@", but into which clients copy names
	version                  // a precondition
	copyVersion              // a version that is only a record
	mark                     // the cluster annotation or label
	selectorMark             // the cluster label in a selector
	lastApplied              // a whole object, as a string
)

// A field is a place in an object that reading changes, or to which clients carry what reading changed.
type field struct {
	// path is keys separated by spaces. "*" is any element or value, and "+" before a key means that qualifying
	// adds it if it is missing.
	path string
	role role
	// qualified is set if qualifying changes the field. Every field is undone.
	qualified bool
}

const clusterKey, nodePath = fleetv1alpha1.ClusterKey, "spec nodeName"

// fieldsOf is the one table that drives both directions. The cache adds the annotation and the version.
func fieldsOf(resource string) []field {
	fields := []field{
		{"metadata name", ownName, true},
		{"metadata generateName", ownName, false},
		{"metadata namespace", reference, false},
		{"metadata resourceVersion", version, false},
		{"metadata ownerReferences * name", reference, true},
		{"metadata +labels +" + clusterKey, mark, true},
		{"metadata labels *", copiedName, false},
		{"metadata +annotations " + clusterKey, mark, false},
		{"metadata annotations " + corev1.LastAppliedConfigAnnotation, lastApplied, true},
		{"spec selector " + clusterKey, selectorMark, false},
		{"spec selector matchLabels " + clusterKey, selectorMark, false},
		{"spec selector matchLabels *", copiedName, false},
	}
	for _, template := range []string{"spec template", "spec jobTemplate", "spec jobTemplate spec template"} {
		fields = append(fields,
			field{template + " metadata labels " + clusterKey, mark, false},
			field{template + " metadata labels *", copiedName, false},
			field{template + " metadata annotations " + clusterKey, mark, false},
			field{template + " metadata name", copiedName, false},
			field{template + " spec nodeName", reference, false},
			field{template + " spec containers * name", copiedName, false},
		)
		for _, containers := range []string{"containers", "initContainers"} { // kubectl set env --from
			fields = append(fields,
				field{template + " spec " + containers + " * env * valueFrom configMapKeyRef name", reference, false},
				field{template + " spec " + containers + " * env * valueFrom secretKeyRef name", reference, false},
			)
		}
	}
	switch resource {
	case "deployments.apps", "replicasets.apps", "statefulsets.apps", "daemonsets.apps", "jobs.batch", "replicationcontrollers":
		// stern selects a workload's pods by these labels, and not by its selector.
		fields = append(fields, field{"spec template metadata labels +" + clusterKey, mark, true})
	}
	switch resource {
	case "pods":
		return append(fields, field{nodePath, reference, true}, field{"spec containers * name", copiedName, false})
	case "deployments.apps", "replicasets.apps", "statefulsets.apps", "daemonsets.apps", "jobs.batch", "poddisruptionbudgets.policy":
		return append(fields, field{"spec selector +matchLabels +" + clusterKey, selectorMark, true})
	case "cronjobs.batch":
		return append(fields, field{"spec jobTemplate metadata name", copiedName, false})
	case "services", "replicationcontrollers":
		return append(fields, field{"spec selector +" + clusterKey, selectorMark, true}, field{"spec selector *", copiedName, false})
	case "horizontalpodautoscalers.autoscaling":
		return append(fields, field{"spec scaleTargetRef name", reference, true})
	case "events", "events.events.k8s.io":
		for _, subject := range []string{"involvedObject", "regarding", "related"} {
			fields = append(fields, field{subject + " name", reference, true}, field{subject + " resourceVersion", copyVersion, false})
		}
	case "pods/eviction":
		return append(fields, field{"deleteOptions preconditions resourceVersion", version, false})
	case "pods/binding":
		return append(fields, field{"target name", reference, false})
	case "serviceaccounts/token":
		return append(fields, field{"spec boundObjectRef name", reference, false})
	case deleteOptions:
		return []field{{"preconditions resourceVersion", version, false}}
	}
	return fields
}

const deleteOptions = "DeleteOptions"

// Shape is the fields of one kind of object, as a tree.
type Shape struct {
	keys map[string]*Shape
	each *Shape
	role role
	// added is set for a key that reading adds. If undoing leaves such a map empty, it goes too.
	added bool
	// adds is the key that qualifying adds here if it is missing. No object has more than one.
	adds string
	// qualified is set if qualifying changes this field or one below it.
	qualified bool
	// qualifiedKeys counts the keys whose shapes are qualified.
	qualifiedKeys int
	// withoutNode is set at the root for pods. It is their shape without spec.nodeName.
	withoutNode *Shape
	// freeNames is set at the root for kinds whose names may contain "@".
	freeNames bool
}

var shapes sync.Map // by resource; only ever added to

// ShapeOf returns the shape of the objects that a resource, or one of its subresources, reads and writes.
func ShapeOf(resource schema.GroupResource, subresource string) *Shape {
	name := resource.String()
	switch subresource {
	case "eviction", "binding", "scale", "token": // these have kinds of their own
		name += "/" + subresource
	}
	return shapeNamed(name)
}

// DeleteOptions returns the shape of a delete's body.
func DeleteOptions() *Shape { return shapeNamed(deleteOptions) }

func shapeNamed(name string) *Shape {
	if known, ok := shapes.Load(name); ok {
		return known.(*Shape)
	}
	root := &Shape{freeNames: strings.HasSuffix(name, ".rbac.authorization.k8s.io") || name == "certificatesigningrequests.certificates.k8s.io"}
	for _, f := range fieldsOf(name) {
		root.insert(f)
	}
	if name == "pods" {
		root.withoutNode = &Shape{}
		for _, f := range fieldsOf(name) {
			if f.path != nodePath {
				root.withoutNode.insert(f)
			}
		}
	}
	shapes.Store(name, root)
	return root
}

func (s *Shape) insert(f field) {
	for key := range strings.FieldsSeq(f.path) {
		s.qualified = s.qualified || f.qualified
		key, added := strings.CutPrefix(key, "+")
		switch {
		case key == "*" && s.each == nil:
			s.each = &Shape{}
		case key != "*" && s.keys[key] == nil:
			if s.keys == nil {
				s.keys = map[string]*Shape{}
			}
			s.keys[key] = &Shape{}
		}
		if added && f.qualified {
			s.adds = key
		}
		if key != "*" && f.qualified && !s.keys[key].qualified {
			s.qualifiedKeys++
		}
		s = s.child(key)
		s.added = s.added || added
	}
	s.role, s.qualified = f.role, s.qualified || f.qualified
}

// child returns the shape of a key or an element, or nil if nothing in it concerns the fleet.
func (s *Shape) child(key string) *Shape {
	if child := s.keys[key]; child != nil {
		return child
	}
	return s.each
}
