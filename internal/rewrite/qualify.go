package rewrite

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/rawjson"
)

// Qualify appends an object as it reads under a qualified name, so that the requests that clients derive from it
// stay in its member.
func (s *Shape) Qualify(dst, object []byte, cluster string) []byte {
	return s.qualify(dst, gjson.Parse(rawjson.View(object)), cluster)
}

// QualifyMetadata is Qualify for an object's metadata alone.
func (s *Shape) QualifyMetadata(dst, metadata []byte, cluster string) []byte {
	return s.keys["metadata"].Qualify(dst, metadata, cluster)
}

func (s *Shape) qualify(dst []byte, value gjson.Result, cluster string) []byte {
	switch {
	case s == nil || !s.qualified:
	case s.role == mark || s.role == selectorMark:
		return rawjson.AppendString(dst, cluster)
	case s.role == lastApplied && value.Type == gjson.String:
		return appendLastApplied(dst, value, cluster)
	case s.role != container && value.Str != "":
		return append(append(append(append(dst, value.Raw[:len(value.Raw)-1]...), '@'), cluster...), '"')
	case value.IsObject():
		return s.qualifyObject(dst, value, cluster)
	case value.IsArray():
		dst = append(dst, '[')
		for _, element := range value.ForEach {
			dst = s.each.qualify(rawjson.AppendComma(dst), element, cluster)
		}
		return append(dst, ']')
	}
	return append(dst, value.Raw...)
}

func (s *Shape) qualifyObject(dst []byte, object gjson.Result, cluster string) []byte {
	dst = append(dst, '{')
	var present *Shape // no object has more than one key that qualifying adds
	for key, value := range object.ForEach {
		child := s.child(key.Str)
		if child.addedByQualifying() {
			present = child
		}
		dst = child.qualify(rawjson.AppendKey(dst, key.Raw), value, cluster)
	}
	if present == nil {
		for key, child := range s.keys {
			if child.addedByQualifying() {
				dst = append(rawjson.AppendString(rawjson.AppendComma(dst), key), ':')
				dst = child.qualify(dst, gjson.Result{Type: gjson.JSON, Raw: "{}"}, cluster)
			}
		}
	}
	return append(dst, '}')
}

func (s *Shape) addedByQualifying() bool {
	if s == nil || !s.added || !s.qualified {
		return false
	}
	return s.role != container || s.keys[clusterKey].addedByQualifying()
}

// appendLastApplied qualifies the name in a last-applied-configuration, so that kubectl apply finds nothing to
// change in a file that says name@cluster.
func appendLastApplied(dst []byte, annotation gjson.Result, cluster string) []byte {
	applied := annotation.Str
	name := gjson.Get(applied, "metadata.name")
	if name.Str == "" || name.Index == 0 || !json.Valid(rawjson.Bytes(applied)) {
		return append(dst, annotation.Raw...)
	}
	end := name.Index + len(name.Raw) - 1
	return rawjson.AppendString(dst, applied[:end]+"@"+cluster+applied[end:])
}
