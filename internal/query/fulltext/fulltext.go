// Package fulltext says what a query's text is looked for in, so that the cache and an index agree. It does no I/O.
package fulltext

import (
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/cache"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	// MaxWordBytes is the longest word that is sure to be whole in one of an object's terms.
	MaxWordBytes = 256
	// maxTermBytes is well below Lucene's limit of 32,766.
	maxTermBytes = 8192
)

// Words returns the words of a text, in lower case.
func Words(text string) []string { return strings.Fields(strings.ToLower(text)) }

// Text is one piece of an object that words are looked for in.
type Text struct {
	// Source is name, namespace, label, annotation or image. A label or an annotation is written KEY=VALUE.
	Source, Value string
}

// Lacking returns the words that do not occur in the text, in the same slice. An exact word must be the whole text,
// a whole key or value, or an image without some of the path before it.
func (t Text) Lacking(words []string, exact bool) []string {
	text := strings.ToLower(t.Value)
	return slices.DeleteFunc(words, func(word string) bool {
		if !exact {
			return strings.Contains(text, word)
		} else if t.Source == "image" {
			text, _, _ := strings.Cut(text, "@")
			return strings.HasSuffix("/"+text, "/"+word) || strings.EqualFold(t.Value, word)
		}
		key, value, _ := strings.Cut(text, "=")
		return word == text || word == key || word == value
	})
}

// Place says briefly where the text is. An annotation's value may be a whole manifest, and is left out.
func (t Text) Place() string {
	switch t.Source {
	case "name", "namespace":
		return t.Source
	case "annotation":
		key, _, _ := strings.Cut(t.Value, "=")
		return "annotation " + key
	}
	return t.Source + " " + t.Value
}

// Of yields an object's name, namespace, labels, images and annotations. It asks for the JSON only once it must.
func Of(e *cache.Entry, json func() string) iter.Seq[Text] {
	return func(yield func(Text) bool) {
		if !yield(Text{"name", e.Name()}) || !yield(Text{"namespace", e.Namespace()}) {
			return
		}
		for key, value := range e.Labels().All {
			if !yield(Text{"label", key + "=" + value}) {
				return
			}
		}
		object := json()
		if !yieldImages(gjson.Get(object, "spec"), yield) {
			return
		}
		for key, value := range gjson.Get(object, "metadata.annotations").ForEach {
			if key.Str != fleetv1alpha1.ClusterKey && !yield(Text{"annotation", key.Str + "=" + value.Str}) {
				return
			}
		}
	}
}

// yieldImages yields the images in a pod's spec, or in a spec that has a template of one.
func yieldImages(spec gjson.Result, yield func(Text) bool) bool {
	for key, value := range spec.ForEach {
		switch key.Str {
		case "containers", "initContainers", "ephemeralContainers":
			for _, container := range value.ForEach {
				if !yield(Text{"image", container.Get("image").Str}) {
					return false
				}
			}
		case "template", "jobTemplate":
			if !yieldImages(value.Get("spec"), yield) {
				return false
			}
		}
	}
	return true
}

// Terms returns what to index of an object. A word of up to MaxWordBytes occurs in the object exactly if it occurs in
// a term. The terms may share memory with json.
func Terms(e *cache.Entry, json string) []string {
	var terms []string
	for text := range Of(e, func() string { return json }) {
		for _, word := range Words(text.Value) {
			for ; len(word) > maxTermBytes; word = word[maxTermBytes-MaxWordBytes:] {
				terms = append(terms, strings.ToValidUTF8(word[:maxTermBytes], ""))
			}
			terms = append(terms, strings.ToValidUTF8(word, ""))
		}
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}
