// Package podfacts works out, once for each state of a pod, the few facts that everyday questions ask of it: its
// images, requests, annotations and whether it runs steadily. It judges nothing, and does no I/O.
package podfacts

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// maxAnnotationBytes bounds what is kept uncompressed for a pod whose annotations are its own.
const maxAnnotationBytes = 1024

// Facts are those of one pod. The zero value, which any other object has, knows nothing. What they point to is shared
// between pods, and must not be changed.
type Facts struct {
	Containers *Containers
	// Requests is nil for a pod without containers.
	Requests *Requests
	// Annotations is the JSON of the pod's annotations, or nil if they are too long to keep.
	Annotations *string
	Progress
	// OwnBytes is about how much of the above was not shared with an earlier pod.
	OwnBytes uint16
}

// Known reports whether the facts have been worked out.
func (f *Facts) Known() bool { return f.Containers != nil }

// Containers is what a pod runs.
type Containers struct {
	// Outline is the pod's JSON, cut down to OutlineProjection.
	Outline string
	// Images has each container's image as it is spelled, in the order of the JSON.
	Images []string
}

// OutlineProjection is the names of a pod's containers, and all its images. It must not be changed.
var OutlineProjection = rawjson.NewProjection(
	"spec.containers[].name", "spec.containers[].image", "spec.initContainers[].name", "spec.initContainers[].image",
	"spec.ephemeralContainers[].name", "spec.ephemeralContainers[].image", "spec.volumes[].image.reference",
)

// Finder works out facts, and has pods share those that are equal. The zero value is ready, and is safe for
// concurrent use.
type Finder struct {
	containers  recent[Containers]
	requests    recent[Requests]
	annotations recent[string]
}

// Of returns the facts of a pod. They share no memory with its JSON.
func (f *Finder) Of(pod rawjson.Object, annotations gjson.Result) Facts {
	spec := pod.Get("spec")
	return f.OfParts(Parts{annotations.Raw, rawjson.Split(nil, spec.Raw), rawjson.Split(nil, pod.Get("status").Raw), spec.IsObject()})
}

// Parts is a pod that has been taken apart.
type Parts struct {
	Annotations  string
	Spec, Status rawjson.Object
	HasSpec      bool
}

// OfParts is Of for a caller who has split the pod already.
func (f *Finder) OfParts(pod Parts) Facts {
	var room [1024]byte
	facts, own := Facts{Progress: progressOf(pod.Status)}, 0
	text := append(room[:0], '{')
	if pod.HasSpec {
		text = OutlineProjection.Field("spec").AppendObject(append(text, `"spec":`...), pod.Spec)
	}
	facts.Containers = f.containers.get(append(text, '}'), func(outline string) *Containers {
		own += len(outline) + 64
		return &Containers{outline, imagesIn(outline)}
	})
	text = requestsProjection.Field("spec").AppendObject(append(room[:0], `{"spec":`...), pod.Spec)
	text = requestsProjection.Field("status").AppendObject(append(text, `,"status":`...), pod.Status)
	facts.Requests = f.requests.get(append(text, '}'), func(text string) *Requests {
		own += 128
		return requestsIn(text)
	})
	if len(pod.Annotations) <= maxAnnotationBytes {
		facts.Annotations = f.annotations.get(rawjson.Bytes(pod.Annotations), func(text string) *string {
			own += len(text) + 16
			return &text
		})
	}
	facts.OwnBytes = uint16(min(own, 1<<16-1))
	return facts
}

func imagesIn(outline string) (images []string) {
	for key, containers := range gjson.Get(outline, "spec").ForEach {
		if key.Str != "volumes" {
			for _, container := range containers.ForEach {
				images = append(images, container.Get("image").Str)
			}
		}
	}
	return images
}

// recent remembers what has lately been made of some texts. Each text has one slot, which the next to need it takes.
// The pods of one template come together, so that shares nearly all there is to share, in bounded memory and with no lock.
type recent[T any] struct {
	slots [4096]atomic.Pointer[made[T]]
}

type made[T any] struct {
	text  string
	value *T
}

var seed = maphash.MakeSeed()

func (r *recent[T]) get(text []byte, build func(text string) *T) *T {
	slot := &r.slots[maphash.Bytes(seed, text)%uint64(len(r.slots))]
	m := slot.Load()
	if m == nil || m.text != string(text) {
		m = &made[T]{text: string(text)}
		m.value = build(m.text)
		slot.Store(m)
	}
	return m.value
}
