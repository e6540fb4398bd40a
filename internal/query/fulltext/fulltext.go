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

// Of yields an object's name, namespace, labels, annotations and images. It asks for the JSON only once it must.
func Of(e *cache.Entry, json func() string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield(e.Name()) || !yield(e.Namespace()) {
			return
		}
		for key, value := range e.Labels().All {
			if !yield(key + "=" + value) {
				return
			}
		}
		object := json()
		for key, value := range gjson.Get(object, "metadata.annotations").ForEach {
			if key.Str != fleetv1alpha1.ClusterKey && !yield(key.Str+"="+value.Str) {
				return
			}
		}
		yieldImages(gjson.Get(object, "spec"), yield)
	}
}

// yieldImages yields the images in a pod's spec, or in a spec that has a template of one.
func yieldImages(spec gjson.Result, yield func(string) bool) bool {
	for key, value := range spec.ForEach {
		switch key.Str {
		case "containers", "initContainers", "ephemeralContainers":
			for _, container := range value.ForEach {
				if !yield(container.Get("image").Str) {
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
		for _, word := range Words(text) {
			for ; len(word) > maxTermBytes; word = word[maxTermBytes-MaxWordBytes:] {
				terms = append(terms, strings.ToValidUTF8(word[:maxTermBytes], ""))
			}
			terms = append(terms, strings.ToValidUTF8(word, ""))
		}
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}
