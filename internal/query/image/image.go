// Package image says what counts as the same image, and which images an object uses. It does no I/O.
package image

import (
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/tidwall/gjson"
)

// Reference is an image's name in its shortest spelling: redis, docker.io/redis and docker.io/library/redis:latest are one.
type Reference struct {
	Repository, Tag, Digest string
	// full is the repository with its registry. It is empty for text that is no valid reference.
	full string
}

// Parse reads a reference. Text that is none, which no kubelet can pull, is kept whole as the repository.
func Parse(text string) Reference {
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return Reference{Repository: text}
	}
	r := Reference{Repository: reference.FamiliarName(named), full: named.Name()}
	if tagged, is := reference.TagNameOnly(named).(reference.Tagged); is {
		r.Tag = tagged.Tag()
	}
	if digested, is := named.(reference.Digested); is {
		r.Digest = digested.Digest().String()
	}
	return r
}

// Version returns the tag, the digest, or both.
func (r Reference) Version() string {
	return strings.Trim(r.Tag+"@"+r.Digest, "@")
}

func (r Reference) String() string {
	text := r.Repository
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	if r.Digest != "" {
		text += "@" + r.Digest
	}
	return text
}

// Pattern is what someone looks for: a full reference, which has a tag or a digest, or else a part of one.
type Pattern struct {
	text  string
	exact *Reference
}

// NewPattern reads what someone looks for.
func NewPattern(text string) Pattern {
	if r := Parse(text); r.full != "" && r.Repository != "sha256" && r.Repository != "sha512" && strings.ContainsAny(text[strings.LastIndex(text, "/")+1:], ":@") {
		return Pattern{exact: &r}
	}
	return Pattern{text: strings.ToLower(text)}
}

// Matches reports whether an image is looked for. A full reference that has only a tag, or only a digest, leaves the other open.
func (p Pattern) Matches(r Reference) bool {
	if p.exact == nil {
		return strings.Contains(strings.ToLower(r.String()), p.text) || strings.Contains(p.text, "/") && strings.Contains(r.full+":"+strings.ToLower(r.Tag), p.text)
	}
	return r.full == p.exact.full && p.hasVersionOf(r)
}

// Resembles reports whether an image has a full reference's name and version, but comes from another place. It is also
// true of a registry that was taken for a reference, as localhost:5000 is.
func (p Pattern) Resembles(r Reference) bool {
	return p.exact != nil && (strings.HasSuffix(r.Repository, "/"+p.exact.Repository) && p.hasVersionOf(r) || strings.HasPrefix(r.Repository, p.exact.String()+"/"))
}

func (p Pattern) hasVersionOf(r Reference) bool {
	if p.exact.Digest != "" {
		return r.Digest == p.exact.Digest
	}
	return r.Tag == p.exact.Tag
}

// Of returns the distinct images of a pod, or of an object that has a template of one: those of every kind of
// container, and of image volumes.
func Of(object string) (images []string) {
	for spec := gjson.Get(object, "spec"); spec.Exists(); {
		var below gjson.Result
		for key, value := range spec.ForEach {
			path := "image"
			switch key.Str {
			case "template", "jobTemplate":
				below = value.Get("spec")
			case "volumes":
				path = "image.reference"
				fallthrough
			case "containers", "initContainers", "ephemeralContainers":
				for _, item := range value.ForEach {
					if name := item.Get(path).Str; name != "" {
						images = append(images, name)
					}
				}
			}
		}
		spec = below
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// Shortest is Of with each image in its shortest spelling.
func Shortest(object string) []string {
	names := Of(object)
	for i, name := range names {
		names[i] = Parse(name).String()
	}
	slices.Sort(names)
	return slices.Compact(names)
}
