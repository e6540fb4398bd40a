package rewrite

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
)

// Target is where a write goes.
type Target struct {
	Members Members
	Cluster string
	// Name is the object's name in the member, or "" for a create.
	Name string
	// Version returns the member's resourceVersion for a fleet one.
	Version func(fleetVersion string) (string, error)
	// Lacks reports whether the member's object has no metadata.annotations, or metadata.labels, where the caller
	// saw some. It is asked only for a JSON patch that needs to know.
	Lacks func(key string) bool
}

// undoer walks one body. Without a cluster in its target it changes nothing that matters, and only notes which
// members the body names.
type undoer struct {
	Target
	root *Shape
	path []string
	// inRecord is set inside a last-applied-configuration, which may well be from another member.
	inRecord bool
	// changed is set once a field has been changed or dropped.
	changed bool
	named   []string
	err     error
}

// undo appends a value without what reading added. If keep is false, the whole field was added.
func (u *undoer) undo(dst []byte, s *Shape, value gjson.Result) (_ []byte, keep bool) {
	switch {
	case s == nil:
	case s.role != container:
		raw, keep := u.undoField(s.role, value)
		u.changed = u.changed || !keep || raw != value.Raw
		return append(dst, raw...), keep
	case value.IsObject():
		return u.undoObject(dst, s, value)
	case value.IsArray():
		dst = append(dst, '[')
		for index, element := range value.ForEach {
			u.path = append(u.path, index.String())
			dst, _ = u.undo(rawjson.AppendComma(dst), s.each, element)
			u.path = u.path[:len(u.path)-1]
		}
		return append(dst, ']'), true
	}
	return append(dst, value.Raw...), true
}

func (u *undoer) undoObject(dst []byte, s *Shape, object gjson.Result) (_ []byte, keep bool) {
	dst = append(dst, '{')
	empty, dropped := len(dst), false
	for key, value := range object.ForEach {
		before := len(dst)
		u.path = append(u.path, key.Str)
		if dst, keep = u.undo(rawjson.AppendKey(dst, key.Raw), s.child(key.Str), value); !keep {
			dst, dropped = dst[:before], true
		}
		u.path = u.path[:len(u.path)-1]
	}
	// kubectl writes empty annotations into its record too, so there they stay.
	emptied := dropped && len(dst) == empty && s.added && (!u.inRecord || u.path[len(u.path)-1] != "annotations")
	return append(dst, '}'), !emptied
}

func (u *undoer) undoField(role role, value gjson.Result) (raw string, keep bool) {
	if role == mark || role == selectorMark {
		if value.Type != gjson.Null {
			u.check(value.String(), role == selectorMark)
		}
		return value.Raw, false
	}
	if role == version && value.Type != gjson.String && value.Type != gjson.Null {
		u.fail(apierrors.NewBadRequest(u.place() + " must be a string"))
	}
	if value.Type != gjson.String {
		return value.Raw, true
	}
	text := value.Str
	switch {
	case role == copyVersion, role == version && u.inRecord:
		number, err := strconv.ParseInt(text, 10, 64)
		return value.Raw, err != nil || number < resourceversion.Min
	case role == version:
		text = u.undoVersion(text)
	case role == lastApplied:
		text = u.undoLastApplied(text)
	default:
		text = u.undoName(role, text)
	}
	if text == value.Str {
		return value.Raw, true
	}
	return rawjson.Quote(text), true
}

func (u *undoer) undoVersion(fleetVersion string) string {
	if fleetVersion == "" || fleetVersion == "0" || u.Cluster == "" || u.err != nil {
		return fleetVersion
	}
	// An unknown version is refused, not dropped: without one the member would accept a blind overwrite.
	memberVersion, err := u.Version(fleetVersion)
	u.fail(err)
	return memberVersion
}

func (u *undoer) undoName(role role, name string) string {
	if role == ownName && name == u.Name {
		return name
	}
	bare, cluster := u.Members.Split(name)
	if cluster == "" && (role == copiedName || role == ownName && !u.root.freeNames) {
		bare, cluster = u.Members.splitEmbedded(name)
	}
	if cluster != "" {
		u.check(cluster, role != copiedName)
	}
	return bare
}

func (u *undoer) undoLastApplied(applied string) string {
	if u.inRecord || !json.Valid(rawjson.Bytes(applied)) || !gjson.Parse(applied).IsObject() {
		return applied
	}
	// Reading changes only the name. A record with nothing else of the fleet keeps its other bytes, white space included.
	record := undoer{Target: u.Target, root: u.root, inRecord: true}
	if name := gjson.Get(applied, "metadata.name"); name.Str == Join(u.Name, u.Cluster) && name.Index > 0 {
		applied = applied[:name.Index] + rawjson.Quote(u.Name) + applied[name.Index+len(name.Raw):]
	}
	undone, _ := record.undo(nil, u.root, gjson.Parse(applied))
	if !record.changed {
		return applied
	}
	return string(undone) + applied[len(strings.TrimRight(applied, " \r\n\t")):]
}

// check refuses a field that names another member than the one written to. If routes is set, the field may also
// say which member that is.
func (u *undoer) check(cluster string, routes bool) {
	switch {
	case u.inRecord:
	case u.Cluster == "":
		if routes && u.Members(cluster) && !slices.Contains(u.named, cluster) {
			u.named = append(u.named, cluster)
		}
	case cluster != u.Cluster && u.path[len(u.path)-1] == clusterKey:
		u.fail(apierrors.NewBadRequest(fmt.Sprintf(
			"%s says %q, but this write goes to %s: to write there, remove it or change it to %[3]q; otherwise change the name to end in @%[2]s",
			u.place(), cluster, u.Cluster)))
	case cluster != u.Cluster:
		u.fail(apierrors.NewBadRequest(fmt.Sprintf(
			"%s ends in @%s, but this write goes to %s: an object can only refer to others in its own cluster",
			u.place(), cluster, u.Cluster)))
	}
}

// fail keeps the first error. One that the caller must fix comes before a conflict, which clients just retry.
func (u *undoer) fail(err error) {
	if u.err == nil || err != nil && apierrors.IsBadRequest(err) && !apierrors.IsBadRequest(u.err) {
		u.err = err
	}
}

func (u *undoer) place() string {
	var place strings.Builder
	for i, key := range u.path {
		switch _, err := strconv.Atoi(key); {
		case err == nil || strings.ContainsAny(key, "./"):
			place.WriteString("[" + key + "]")
		case i > 0:
			place.WriteString("." + key)
		default:
			place.WriteString(key)
		}
	}
	return place.String()
}
