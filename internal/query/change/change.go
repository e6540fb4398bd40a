// Package change says what has changed between two states of an object, who did it, and whether a person would want
// to hear of it. It is the only home of that judgement. It does no I/O.
package change

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/health"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// maxFields is how many fields a change lists.
const maxFields = 200

// States are those of one object before and after a change, as JSON that Scrub has passed. Before is empty for a
// creation, and After for a deletion.
type States struct {
	// Kind is spelled as in package snapshot.
	Kind          string
	Before, After string
	// HiddenFields are the fields that differed before Scrub hid them, if that is known.
	HiddenFields []Field
	// Trouble is that of the last Verdict on the object.
	Trouble string
}

// Verdict is what a change comes to.
type Verdict struct {
	// IsNoise is set for a change that is not worth recording. Then nothing else is.
	IsNoise bool
	// IsNotable is set for what a person or a deployer did, and for a change of health.
	IsNotable  bool
	Manager    string
	Fields     []searchv1alpha1.ChangedField
	MoreFields int
	// Trouble is one word for what is wrong with the object from now on, or empty. Health is set if that is new.
	Trouble, Health string
}

// Judge returns what a change comes to.
func Judge(s States) Verdict {
	switch {
	case s.Before == "":
		object := rawjson.Split(nil, s.After)
		manager := creatorOf(object)
		return Verdict{Manager: manager, IsNotable: s.Kind == "Node" || IsDeliberate(s.Kind, hasController(object), manager)}
	case s.After == "":
		object := rawjson.Split(nil, s.Before) // nothing says who deleted it
		return Verdict{IsNotable: s.Kind == "Node" || !isBookkeeping(s.Kind) && !hasController(object) && !IsController(creatorOf(object))}
	}
	before := open(s.Before, nil)
	after := open(s.After, before.managed)
	fields := withHidden(fieldsBetween(before.Object, after.Object), s.HiddenFields)
	fields = slices.DeleteFunc(fields, func(f Field) bool {
		return f.isTimestamp() && (!f.isIntent() || !isDeployer(managerOf(before, after, f)))
	})
	if len(fields) == 0 {
		return Verdict{IsNoise: true}
	}
	if len(fields) > 1 {
		fields = slices.DeleteFunc(fields, Field.isLastApplied)
	}
	var v Verdict
	v.Manager, v.IsNotable = authorOf(s.Kind, before, after, fields[:min(len(fields), maxFields)])
	v.Fields, v.MoreFields = Listed(fields)
	if v.Trouble = health.TroubleAfter(s.Kind, before.Object, after.Object, s.Trouble); v.Trouble != s.Trouble && v.Trouble != "" {
		v.Health = v.Trouble
	} else if v.Trouble != s.Trouble {
		v.Health = searchv1alpha1.HealthRecovered
	}
	v.IsNotable = v.IsNotable || v.Health != ""
	return v
}

// authorOf returns who changed some fields, and whether that was deliberate. A change that was found after a gap may be
// several managers' work, and then one who acted deliberately is named.
func authorOf(kind string, before, after opened, fields []Field) (author string, isDeliberate bool) {
	hasIntent := false
	for _, f := range fields {
		// Only a scheduler's binding gives a pod its node, and that leaves no manager.
		if !f.isIntent() || kind == "Pod" && slices.Equal(f.Path, []string{"spec", "nodeName"}) {
			continue
		}
		manager := managerOf(before, after, f)
		if manager == "" && f.After == "" && isControllers(before, f) { // it has most likely taken back its own
			continue
		}
		switch isOwnDoing := IsDeliberate(kind, hasController(after.Object), manager); {
		case isOwnDoing && manager != "":
			return manager, true
		case isOwnDoing:
			author, isDeliberate = "", true
		case !hasIntent:
			author = manager
		}
		hasIntent = true
	}
	if !hasIntent {
		return managerOf(before, after, fields[0]), false
	}
	return author, isDeliberate
}

// IsDeliberate reports whether a manager's change to an object is its own doing, and not a controller's answer to another change.
func IsDeliberate(kind string, hasController bool, manager string) bool {
	return !isBookkeeping(kind) && (isDeployer(manager) || !IsController(manager) && !hasController)
}

func isBookkeeping(kind string) bool {
	return slices.Contains([]string{"Event", "Event.events.k8s.io", "ControllerRevision.apps", "Lease.coordination.k8s.io"}, kind)
}

func hasController(object rawjson.Object) bool {
	return object.Get("metadata.ownerReferences.#(controller==true)").Exists()
}

// ID returns the ID of the change that gave an object a version of its member's, or that deleted it for "".
func ID(cluster, uid, version string) uint64 { return digest(cluster, uid, version) }

// FormatID writes an ID as the API has it.
func FormatID(id uint64) string { return fmt.Sprintf("%016x", id) }

// ParseID undoes FormatID.
func ParseID(text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 16, 64)
	if err != nil || FormatID(id) != text {
		return 0, fmt.Errorf("%.40q is not the ID of a change, which has 16 of the digits 0-9 and a-f", text)
	}
	return id, nil
}

// Group returns a change's group. workload is what an object's name was generated from, if it was.
func Group(c *searchv1alpha1.Change, workload string) string {
	if c.Health != "" && workload != "" {
		return FormatID(digest(c.Kind, c.Namespace, workload, c.Health))
	}
	parts := []string{c.Kind, c.Namespace, c.Name, string(c.Type), c.Health}
	for _, f := range c.Fields {
		switch {
		case c.Health != "" && strings.HasPrefix(f.Path, "status"):
		case isTimestamp(string(f.After.Raw)): // a restart of twelve clusters takes a few seconds
			parts = append(parts, f.Path)
		default:
			parts = append(parts, f.Path, string(f.After.Raw))
		}
	}
	return FormatID(digest(parts...))
}

func digest(parts ...string) uint64 {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return binary.BigEndian.Uint64(sum[:])
}
