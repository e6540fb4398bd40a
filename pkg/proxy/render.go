package proxy

import (
	"encoding/json"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	"fleetlens.io/fleetlens/internal/object/table"
)

// renderer writes entries as one reply's client wants them.
type renderer struct {
	format
	resource *discovery.Resource
	shape    *rewrite.Shape
	names    rewrite.Members
	// qualifyAll writes every name as name@cluster.
	qualifyAll bool
	// columns is set for a Table.
	columns *table.Merged
	now     time.Time
	// metadataStart is a PartialObjectMetadata up to its metadata, once one has been written.
	metadataStart []byte
	// These are room for one entry at a time.
	scratch, metadata []byte
	fields            rawjson.Object
	// out, if set, is the output whose buffer is being appended to. Large objects go to it without a copy.
	out   *output
	large *largeObjects
}

func (r *request) newRenderer(f format, qualifyAll bool, columns func() *table.Merged) *renderer {
	rd := &renderer{
		format: f, resource: r.resource, names: r.caller.Names(), qualifyAll: qualifyAll, now: r.caller.Now(), large: r.large,
		shape: rewrite.ShapeOf(r.resource.GVR.GroupResource(), r.info.Subresource),
	}
	if f.form == tableRow {
		rd.columns = columns()
	}
	return rd
}

// qualifies is also true of an object whose own name ends like a qualified one, such as a RoleBinding "ops@m1".
// Sent back as it is, that name would stand for another object.
func (rd *renderer) qualifies(e *cache.Entry) bool {
	if rd.qualifyAll {
		return true
	}
	_, cluster := rd.names.Split(e.Name())
	return cluster != ""
}

// appendItem appends an entry as an element of a list.
func (rd *renderer) appendItem(dst []byte, e *cache.Entry, version int64) []byte {
	switch rd.form {
	case wholeObject:
		return rd.appendObject(dst, e, version)
	case metadataOnly:
		return rd.appendMetadata(dst, e, version)
	}
	row := e.Row()
	row.Qualified = rd.qualifies(e)
	dst = append(rd.columns.AppendCells(append(dst, `{"cells":`...), row, rd.now), `,"object":`...)
	switch rd.include {
	case metav1.IncludeObject:
		dst = rd.appendObject(dst, e, version)
	case metav1.IncludeMetadata:
		dst = rd.appendMetadata(dst, e, version)
	default:
		dst = append(dst, "null"...)
	}
	return append(dst, '}')
}

// appendSingle appends an entry as a reply, or a watch event's object, of its own.
func (rd *renderer) appendSingle(dst []byte, e *cache.Entry, version int64, withColumns bool) []byte {
	if rd.form != tableRow {
		return rd.appendItem(dst, e, version)
	}
	return append(rd.appendItem(rd.appendListStart(dst, version, "", withColumns), e, version), "]}"...)
}

// appendRows appends a Table of some entries, without a version of its own.
func (rd *renderer) appendRows(dst []byte, rows []fleet.Change) []byte {
	dst = rd.appendListStart(dst, 0, "", true)
	for _, row := range rows {
		dst = rd.appendItem(rawjson.AppendComma(dst), row.Entry, row.Version)
	}
	return append(dst, "]}"...)
}

func (rd *renderer) appendObject(dst []byte, e *cache.Entry, version int64) []byte {
	if rd.out != nil && isLarge(e) {
		text, release := rd.large.share(largeKey{e, version, rd.qualifies(e)}, func() []byte {
			text := e.AppendJSON(make([]byte, 0, e.JSONSize()), version)
			if rd.qualifies(e) {
				text = rd.shape.Qualify(nil, text, e.Cluster())
			}
			return text
		})
		defer release()
		return rd.out.splice(dst, text)
	}
	if !rd.qualifies(e) {
		return e.AppendJSON(dst, version)
	}
	rd.scratch = e.AppendJSON(rd.scratch[:0], version)
	node, _ := e.Field(cache.FieldNode)
	return rd.shape.QualifyOnNode(dst, rd.scratch, e.Cluster(), node)
}

func (rd *renderer) appendMetadata(dst []byte, e *cache.Entry, version int64) []byte {
	if rd.metadataStart == nil {
		rd.metadataStart = append(appendType(make([]byte, 0, 96), "PartialObjectMetadata", rd.metaVersion), `,"metadata":`...)
	}
	dst = append(dst, rd.metadataStart...)
	if !rd.qualifies(e) {
		return append(rd.appendBareMetadata(dst, e, version), '}')
	}
	rd.scratch = rd.appendBareMetadata(rd.scratch[:0], e, version)
	return append(rd.shape.QualifyMetadata(dst, rd.scratch, e.Cluster()), '}')
}

func (rd *renderer) appendBareMetadata(dst []byte, e *cache.Entry, version int64) []byte {
	if !rd.forPrinting || e.Source().ForPrinting {
		return e.AppendMetadata(dst, version)
	}
	rd.metadata = e.AppendMetadata(rd.metadata[:0], version)
	rd.fields, dst = rawjson.Split(rd.fields[:0], rawjson.View(rd.metadata)), append(dst, '{')
	for _, field := range rd.fields {
		if !table.IsNeverPrinted(field.Key.Str) {
			dst = append(rawjson.AppendKey(dst, field.Key.Raw), field.Value.Raw...)
		}
	}
	return append(dst, '}')
}

// appendListStart appends a list or a Table up to its first element. "]}" ends it.
func (rd *renderer) appendListStart(dst []byte, version int64, next string, withColumns bool) []byte {
	switch rd.form {
	case wholeObject:
		dst = appendType(dst, rd.resource.Kind+"List", rd.resource.GVR.GroupVersion().String())
	case metadataOnly:
		dst = appendType(dst, "PartialObjectMetadataList", rd.metaVersion)
	case tableRow:
		dst = appendType(dst, "Table", rd.metaVersion)
	}
	dst = append(dst, `,"metadata":{`...)
	if version != 0 {
		dst = appendVersion(dst, version)
	}
	if next != "" {
		dst = rawjson.AppendString(rawjson.AppendKey(dst, `"continue"`), next)
	}
	if rd.form != tableRow {
		return append(dst, `},"items":[`...)
	}
	columns := []byte("null")
	if withColumns {
		columns, _ = json.Marshal(rd.columns.Columns) // strings and numbers always encode
	}
	return append(append(append(dst, `},"columnDefinitions":`...), columns...), `,"rows":[`...)
}

// appendBookmark appends the object of a BOOKMARK event.
func (rd *renderer) appendBookmark(dst []byte, version int64, endsInitialEvents bool) []byte {
	if rd.form == tableRow {
		dst = append(rd.appendListStart(dst, version, "", false), `{"cells":[],"object":`...)
	}
	if rd.form == wholeObject {
		dst = appendType(dst, rd.resource.Kind, rd.resource.GVR.GroupVersion().String())
	} else {
		dst = appendType(dst, "PartialObjectMetadata", rd.metaVersion)
	}
	dst = appendVersion(append(dst, `,"metadata":{`...), version)
	if endsInitialEvents {
		dst = append(dst, `,"annotations":{"`+metav1.InitialEventsAnnotationKey+`":"true"}`...)
	}
	if dst = append(dst, "}}"...); rd.form == tableRow {
		dst = append(dst, "}]}"...)
	}
	return dst
}

func appendType(dst []byte, kind, apiVersion string) []byte {
	dst = rawjson.AppendString(append(dst, `{"kind":`...), kind)
	return rawjson.AppendString(append(dst, `,"apiVersion":`...), apiVersion)
}

func appendVersion(dst []byte, version int64) []byte {
	return append(strconv.AppendInt(append(dst, `"resourceVersion":"`...), version, 10), '"')
}
