package fulltext

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Matcher looks for words in objects. It is not safe for concurrent use.
type Matcher struct {
	// AnnotationsFromJSON is for JSON in which some are hidden. A pod's facts have them all.
	AnnotationsFromJSON bool

	words []string
	exact bool
	// No text that is shorter than shortest has one of the words, if those are ASCII.
	shortest int
	isASCII  bool

	// These are buffers: the words that the object in hand has not shown yet, and one of its texts in lower case.
	lacking []string
	lowered []byte
}

// NewMatcher looks for the result of Words. An exact word must be a whole text, a whole key or value, or an image
// without some of the path before it.
func NewMatcher(words []string, exact bool) *Matcher {
	m := &Matcher{words: words, exact: exact, shortest: math.MaxInt, isASCII: true}
	for _, word := range words {
		m.shortest, m.isASCII = min(m.shortest, len(word)), m.isASCII && utf8.RuneCountInString(word) == len(word)
	}
	return m
}

// Has reports whether each word occurs in an object.
func (m *Matcher) Has(e *cache.Entry, json func() string) bool {
	m.find(e, json, func(Text) {})
	return len(m.lacking) == 0
}

// Places says where each word first occurs.
func (m *Matcher) Places(e *cache.Entry, json func() string) (places []string) {
	if len(m.words) > 0 {
		m.find(e, json, func(t Text) { places = append(places, t.Place()) })
	}
	return places
}

func (m *Matcher) find(e *cache.Entry, json func() string, found func(Text)) {
	m.lacking = append(m.lacking[:0], m.words...)
	each(e, json, m.AnnotationsFromJSON, func(t Text) bool {
		if m.strike(t) {
			found(t)
		}
		return len(m.lacking) > 0
	})
}

// strike drops the words that occur in a text from those that are lacking, and reports whether there were any.
func (m *Matcher) strike(t Text) bool {
	if m.lowered = m.lowered[:0]; m.isASCII && len(t.Key)+1+len(t.Value) < m.shortest {
		return false
	} else if t.hasKey() {
		m.lowered = append(appendLower(m.lowered, t.Key), '=')
	}
	m.lowered = appendLower(m.lowered, t.Value)
	text, before := rawjson.View(m.lowered), len(m.lacking)
	for i := before - 1; i >= 0; i-- {
		if word := m.lacking[i]; strings.Contains(text, word) && (!m.exact || isWhole(word, text, t.Source)) {
			m.lacking = slices.Delete(m.lacking, i, i+1)
		}
	}
	return len(m.lacking) < before
}

func isWhole(word, text, source string) bool {
	if source == "image" {
		name, _, _ := strings.Cut(text, "@")
		return word == text || strings.HasSuffix("/"+name, "/"+word)
	}
	key, value, _ := strings.Cut(text, "=")
	return word == text || word == key || word == value
}

// appendLower is strings.ToLower that does not allocate for ASCII.
func appendLower(dst []byte, text string) []byte {
	start := len(dst)
	dst = append(dst, text...)
	added := dst[start:]
	// Eight bytes at a time. Each sum sets the high bit of the bytes that have reached a letter.
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; len(added) >= 8 && binary.LittleEndian.Uint64(added)&highs == 0; added = added[8:] {
		word := binary.LittleEndian.Uint64(added)
		binary.LittleEndian.PutUint64(added, word|(word+(0x80-'A')*ones)&^(word+(0x80-'Z'-1)*ones)&highs>>2)
	}
	for i, c := range added {
		if c >= utf8.RuneSelf {
			return append(dst[:start], strings.ToLower(text)...)
		} else if c-'A' <= 'Z'-'A' {
			added[i] = c + 'a' - 'A'
		}
	}
	return dst
}
