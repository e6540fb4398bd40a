package image

import (
	"slices"
	"strings"
	"testing"
)

var digest = "@sha256:" + strings.Repeat("a", 64)

func TestSpellingsOfOneImageAreOne(t *testing.T) {
	for text, want := range map[string]string{
		"redis:7.2": "redis:7.2", "docker.io/redis:7.2": "redis:7.2", "index.docker.io/library/redis:7.2": "redis:7.2", "redis": "redis:latest",
		"localhost:5000/a": "localhost:5000/a:latest", "docker.io/library/redis" + digest: "redis" + digest, "Not An Image": "Not An Image",
	} {
		if got := Parse(text).String(); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}

func TestAFullReferenceMatchesExactly(t *testing.T) {
	images := []string{"tool:1.2", "tool:1.25", "tool:1.2" + digest, "quay.io/x/tool:1.2"}
	for text, want := range map[string][]string{
		"docker.io/library/tool:1.2": {images[0], images[2]}, "tool" + digest: {images[2]}, "TOOL": images, digest[1:20]: {images[2]}, ":1.25": {images[1]}, "docker.io/": images[:3],
	} {
		if got := slices.DeleteFunc(slices.Clone(images), func(i string) bool { return !NewPattern(text).Matches(Parse(i)) }); !slices.Equal(got, want) {
			t.Errorf("%s matches %q, want %q", text, got, want)
		}
	}
	if !NewPattern("tool:1.2").Resembles(Parse(images[3])) {
		t.Error("the same tag from another registry goes unmentioned")
	}
}

func TestEveryKindOfContainerCounts(t *testing.T) {
	const spec = `{"containers":[{"image":"a"},{"image":"a"}],"initContainers":[{"image":"b"}],"ephemeralContainers":[{"image":"c"}],"volumes":[{},{"image":{"reference":"d"}}]}`
	for _, object := range []string{`{"spec":` + spec + `}`, `{"spec":{"jobTemplate":{"spec":{"template":{"spec":` + spec + `}}}}}`} {
		if got := strings.Join(Of(object), ""); got != "abcd" {
			t.Errorf("got %q of %s", got, object)
		}
	}
}
