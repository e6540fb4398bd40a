// Package fulltext says what a query's text is looked for in, so that the cache and an index agree. It does no I/O.
package fulltext

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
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
	// Source is name, namespace, label, annotation or image. A label or an annotation has a Key, and reads KEY=VALUE.
	Source, Key, Value string
}

func (t Text) hasKey() bool { return t.Source == "label" || t.Source == "annotation" }

func (t Text) String() string {
	if t.hasKey() {
		return t.Key + "=" + t.Value
	}
	return t.Value
}

// Place says briefly where the text is. An annotation's value may be a whole manifest, and is left out.
func (t Text) Place() string {
	switch t.Source {
	case "name", "namespace":
		return t.Source
	case "annotation":
		return "annotation " + t.Key
	}
	return t.Source + " " + t.String()
}

// Each calls yield with an object's name, namespace, labels, images and annotations, until that returns false. It asks
// for the JSON only once it must, which for most pods is never.
func Each(e *cache.Entry, json func() string, yield func(Text) bool) { each(e, json, false, yield) }

func each(e *cache.Entry, json func() string, annotationsFromJSON bool, yield func(Text) bool) {
	if !yield(Text{"name", "", e.Name()}) || !yield(Text{"namespace", "", e.Namespace()}) {
		return
	}
	for key, value := range e.Labels().All {
		if !yield(Text{"label", key, value}) {
			return
		}
	}
	facts := e.Facts()
	if facts.Known() {
		for _, name := range facts.Containers.Images {
			if !yield(Text{"image", "", name}) {
				return
			}
		}
	} else if !yieldImages(gjson.Get(json(), "spec"), yield) {
		return
	}
	if facts.Annotations != nil && !annotationsFromJSON {
		yieldAnnotations(*facts.Annotations, yield)
	} else {
		yieldAnnotations(gjson.Get(json(), "metadata.annotations").Raw, yield)
	}
}

func yieldAnnotations(annotations string, yield func(Text) bool) {
	rest, isObject := strings.CutPrefix(annotations, "{")
	for rest = rawjson.Next(rest); isObject && rawjson.More(rest); rest = rawjson.Next(rest) {
		var key, value string
		key, rest = rawjson.Cut(rest)
		if value, rest = rawjson.Cut(rawjson.Next(rest)); value[0] != '"' {
			value = ""
		}
		if key = rawjson.Unquote(key); key != fleetv1alpha1.ClusterKey && !yield(Text{"annotation", key, rawjson.Unquote(value)}) {
			return
		}
	}
}

// yieldImages yields the images in a pod's spec, or in a spec that has a template of one.
func yieldImages(spec gjson.Result, yield func(Text) bool) bool {
	for key, value := range spec.ForEach {
		switch key.Str {
		case "containers", "initContainers", "ephemeralContainers":
			for _, container := range value.ForEach {
				if !yield(Text{"image", "", container.Get("image").Str}) {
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
	Each(e, func() string { return json }, func(text Text) bool {
		for _, word := range Words(text.String()) {
			for ; len(word) > maxTermBytes; word = word[maxTermBytes-MaxWordBytes:] {
				terms = append(terms, strings.ToValidUTF8(word[:maxTermBytes], ""))
			}
			terms = append(terms, strings.ToValidUTF8(word, ""))
		}
		return true
	})
	slices.Sort(terms)
	return slices.Compact(terms)
}
