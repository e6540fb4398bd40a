package rawjson

import (
	"slices"
	"strings"
)

// Projection says which parts of a JSON value are wanted. The zero value wants only to know that the value is there.
type Projection struct {
	whole  bool
	fields []projectedField
	items  *Projection
}

type projectedField struct {
	key string
	*Projection
}

// NewProjection wants the whole values at some paths, which are written as in spec.containers[].image.
func NewProjection(paths ...string) *Projection {
	root := &Projection{}
	for _, path := range paths {
		p := root
		for step := range strings.SplitSeq(path, ".") {
			key, isList := strings.CutSuffix(step, "[]")
			if p = p.WantField(key); isList {
				p = p.WantItems()
			}
		}
		p.WantWhole()
	}
	return root
}

// WantWhole adds all of the value.
func (p *Projection) WantWhole() { p.whole = true }

// WantField adds a field of an object, and returns its projection.
func (p *Projection) WantField(key string) *Projection {
	if p.Field(key) == nil {
		p.fields = append(p.fields, projectedField{key, &Projection{}})
	}
	return p.Field(key)
}

// WantItems adds the items of a list, and returns their projection. If the value turns out to be an object, it adds all of that.
func (p *Projection) WantItems() *Projection {
	if p.items == nil {
		p.items = &Projection{}
	}
	return p.items
}

// Field returns the projection of a field, or nil if that has not been asked for by name.
func (p *Projection) Field(key string) *Projection {
	for i := range p.fields {
		if p.fields[i].key == key {
			return p.fields[i].Projection
		}
	}
	return nil
}

// Keys returns the fields that are wanted of an object, and whether those are all that is wanted of it.
func (p *Projection) Keys() (keys []string, only bool) {
	for _, f := range p.fields {
		keys = append(keys, f.key)
	}
	return keys, !p.whole && p.items == nil
}

// Covers reports whether all that another projection wants is in this one's result.
func (p *Projection) Covers(other *Projection) bool {
	switch {
	case p == nil || p.whole || other.whole:
		return p != nil && p.whole
	case other.items != nil && !p.items.Covers(other.items):
		return false
	}
	return !slices.ContainsFunc(other.fields, func(f projectedField) bool { return !p.Field(f.key).Covers(f.Projection) })
}

// Append appends the value that text starts with, less the fields that are not wanted.
func (p *Projection) Append(dst []byte, text string) []byte {
	dst, _ = p.project(dst, Next(text))
	return dst
}

// AppendObject is Append for an object that has been split already, and of which only fields are wanted.
func (p *Projection) AppendObject(dst []byte, object Object) []byte {
	dst = append(dst, '{')
	for i := range object {
		if below := p.Field(object[i].Key.Str); below != nil {
			dst = below.Append(AppendKey(dst, object[i].Key.Raw), object[i].Value.Raw)
		}
	}
	return append(dst, '}')
}

func (p *Projection) project(dst []byte, text string) (_ []byte, rest string) {
	switch {
	case !p.whole && p.items == nil && strings.HasPrefix(text, "{"):
		dst = append(dst, '{')
		for rest = Next(text[1:]); More(rest); rest = Next(rest) {
			var key string
			key, rest = Cut(rest)
			if below := p.Field(Unquote(key)); below != nil {
				dst, rest = below.project(AppendKey(dst, key), Next(rest))
			} else {
				_, rest = Cut(Next(rest))
			}
		}
		return append(dst, '}'), rest[1:]
	case !p.whole && p.items != nil && strings.HasPrefix(text, "["):
		dst = append(dst, '[')
		for rest = Next(text[1:]); More(rest); rest = Next(rest) {
			dst, rest = p.items.project(AppendComma(dst), rest)
		}
		return append(dst, ']'), rest[1:]
	}
	value, rest := Cut(text)
	return append(dst, value...), rest
}
