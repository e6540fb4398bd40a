package opensearch

import (
	"encoding/json"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/object/quantity"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/health"
	"fleetlens.io/fleetlens/internal/query/image"
)

// A pod's document has two sets of facts, each either whole or absent: those to sum by, and those that show the pod to
// be well. A query fetches the pods that lack what it needs. So it is right whoever has written the documents, and
// whatever does not fit here can be left out.

// Pods is the ResourceName of the only resource that has facts.
const Pods = "v1/pods"

// The fields that pods can be summed by. A pod that is on no node has no Node, and Images is the JSON of a list.
const (
	Node   Field = "pod.node"
	Images Field = "pod.images"
	// formats is the resource.Format of the CPU request, a slash, and that of the memory request. Zero has none.
	formats Field = "pod.formats"
)

// The values of pod.state.
const steady, succeeded = "steady", "succeeded"

const (
	// maxFactBytes is well within Lucene's limit for a term.
	maxFactBytes = 16 << 10
	// OpenSearch sums in doubles, which are exact only up to 2^53. So a request is kept in thousandths, as two
	// numbers of halfBits each, and those add up exactly for 134 million pods.
	halfBits = 26
)

// appendFacts appends the field pod to a document.
func appendFacts(dst []byte, finder *podfacts.Finder, e *cache.Entry, object []byte) []byte {
	pod := rawjson.Split(nil, rawjson.View(object))
	facts := finder.Of(pod, pod.Get("metadata").Get("annotations"))
	dst = appendSummable(append(rawjson.AppendKey(dst, `"pod"`), '{'), e, &facts)
	switch {
	case e.Deleting():
	case facts.State == podfacts.Succeeded:
		dst = rawjson.AppendString(rawjson.AppendKey(dst, `"state"`), succeeded)
	case facts.State == podfacts.Steady:
		if backend := health.BackendProjection.AppendObject(nil, pod); len(backend) <= maxFactBytes {
			dst = rawjson.AppendString(rawjson.AppendKey(dst, `"state"`), steady)
			dst = strconv.AppendInt(rawjson.AppendKey(dst, `"restarted"`), facts.Restarted().Unix(), 10)
			dst = rawjson.AppendString(rawjson.AppendKey(dst, `"backend"`), rawjson.View(backend))
		}
	}
	return append(dst, '}')
}

func appendSummable(dst []byte, e *cache.Entry, facts *podfacts.Facts) []byte {
	if facts.Requests == nil {
		return dst
	}
	cpu, cpuFormat, cpuFits := thousandthsOf(&facts.Requests.CPU)
	memory, memoryFormat, memoryFits := thousandthsOf(&facts.Requests.Memory)
	images, _ := json.Marshal(image.Of(facts.Containers.Outline)) // strings cannot fail
	node, _ := e.Field(cache.FieldNode)
	if !cpuFits || !memoryFits || len(images) > maxFactBytes || len(node) > maxFactBytes {
		return dst
	}
	dst = rawjson.AppendString(rawjson.AppendKey(dst, `"formats"`), string(cpuFormat+"/"+memoryFormat))
	dst = rawjson.AppendString(rawjson.AppendKey(dst, `"images"`), rawjson.View(images))
	if node != "" {
		dst = rawjson.AppendString(rawjson.AppendKey(dst, `"node"`), node)
	}
	dst = strconv.AppendInt(rawjson.AppendKey(dst, `"cpuHigh"`), cpu>>halfBits, 10)
	dst = strconv.AppendInt(rawjson.AppendKey(dst, `"cpuLow"`), cpu%(1<<halfBits), 10)
	dst = strconv.AppendInt(rawjson.AppendKey(dst, `"memoryHigh"`), memory>>halfBits, 10)
	return strconv.AppendInt(rawjson.AppendKey(dst, `"memoryLow"`), memory%(1<<halfBits), 10)
}

// thousandthsOf reads a request from its text, as a query's sum does.
func thousandthsOf(request *resource.Quantity) (thousandths int64, _ resource.Format, fits bool) {
	q, ok := quantity.Parse(request.String())
	if !ok || q.IsZero() {
		return 0, "", ok
	}
	thousandths = q.MilliValue()
	return thousandths, q.Format, thousandths > 0 && thousandths < 1<<(2*halfBits) && q.Cmp(*resource.NewMilliQuantity(thousandths, q.Format)) == 0
}

func splitFormats(both string) (cpu, memory resource.Format) {
	first, second, _ := strings.Cut(both, "/")
	return resource.Format(first), resource.Format(second)
}

// joinHalves returns the quantity whose halves have these sums, unless they may have been rounded.
func joinHalves(high, low float64, format resource.Format) (_ resource.Quantity, isExact bool) {
	total := resource.NewMilliQuantity(int64(high), format)
	total.Mul(1 << halfBits) // which goes on past 64 bits
	total.Add(*resource.NewMilliQuantity(int64(low), format))
	return *total, max(high, low) < 1<<53
}
