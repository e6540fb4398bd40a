package search

import (
	"iter"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/fulltext"
)

// item is an object that the caller may see.
type item struct {
	*cache.Entry
	collection *cache.Collection
}

// subject is the object that a query is looking at. It is the only way from a query's reply to an object's JSON.
type subject struct {
	item
	now    time.Time
	json   string
	buffer []byte
}

func (s *subject) turn(to item) { s.item, s.json = to, "" }

// JSON returns the object, which for a Secret has no values. It is valid until the next turn.
func (s *subject) JSON() string {
	if s.json == "" {
		s.buffer = s.AppendJSON(s.buffer[:0], s.collection.Version(s.Entry))
		s.json = rawjson.View(s.buffer)
		if kind := s.Source().Kind; kind.Group == "" && kind.Kind == "Secret" {
			s.json = rawjson.View(appendWithout(nil, gjson.Parse(s.json), secretValues))
		}
	}
	return s.json
}

// cuts names the fields to drop, with nil, or to drop fields from.
type cuts map[string]cuts

// secretValues are where a Secret's values are, and where tools are known to copy them.
var secretValues = cuts{"data": nil, "stringData": nil, "metadata": {"annotations": {
	corev1.LastAppliedConfigAnnotation: nil, "kapp.k14s.io/original": nil, "objectset.rio.cattle.io/applied": nil,
	"banzaicloud.com/last-applied": nil, "openshift.io/token-secret.value": nil,
}}}

func appendWithout(dst []byte, object gjson.Result, drop cuts) []byte {
	dst = append(dst, '{')
	for key, value := range object.ForEach {
		if below, named := drop[key.Str]; !named {
			dst = append(rawjson.AppendKey(dst, key.Raw), value.Raw...)
		} else if below != nil {
			dst = appendWithout(rawjson.AppendKey(dst, key.Raw), value, below)
		}
	}
	return append(dst, '}')
}

func (s *subject) Cells() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for name, cell := range s.Row().Cells() {
			if !yield(name, cell.JSON(s.now)) {
				return
			}
		}
	}
}

// has reports whether each of some lower-case words occurs. It opens the object only if it must.
func (s *subject) has(words []string, exact bool) bool {
	return len(words) == 0 || s.find(words, exact, func(fulltext.Text) {})
}

// matches says where each of the words first occurs.
func (s *subject) matches(words []string, exact bool) (places []string) {
	if len(words) > 0 {
		s.find(words, exact, func(text fulltext.Text) { places = append(places, text.Place()) })
	}
	return places
}

func (s *subject) find(words []string, exact bool, found func(fulltext.Text)) bool {
	words = slices.Clone(words)
	for text := range fulltext.Of(s.Entry, s.JSON) {
		before := len(words)
		if words = text.Lacking(words, exact); len(words) < before {
			found(text)
		}
		if len(words) == 0 {
			return true
		}
	}
	return false
}
