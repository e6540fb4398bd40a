package proxy

import (
	"cmp"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"k8s.io/utils/ptr"

	"fleetlens.io/fleetlens/internal/fleet"
)

// form is what a reply says of each object.
type form int

const (
	wholeObject form = iota
	metadataOnly
	tableRow
)

// format is how a client wants objects.
type format struct {
	form form
	// metaVersion is the apiVersion of a Table or a PartialObjectMetadata.
	metaVersion string
	// include is what a Table's rows hold of their objects.
	include metav1.IncludeObjectPolicy
	// forPrinting leaves out of a row's metadata what kubectl never shows, and would spend most of its time decoding.
	forPrinting bool
}

// conversions tells k8s.io/apiserver's negotiation which kinds a reply can be converted to.
type conversions func(schema.GroupVersionKind) bool

func (allows conversions) AllowsMediaTypeTransform(_, _ string, as *schema.GroupVersionKind) bool {
	return as == nil || as.Kind == "" || allows(*as)
}
func (conversions) AllowsServerVersion(string) bool { return true }
func (conversions) AllowsStreamSchema(string) bool  { return true }

// negotiate returns the kind that the client most wants its JSON converted to, which is empty for none. It fails if
// the client accepts nothing that is on offer.
func (r *request) negotiate(offers conversions) (schema.GroupVersionKind, bool) {
	json := []runtime.SerializerInfo{{MediaTypeType: "application", MediaTypeSubType: "json", StreamSerializer: &runtime.StreamSerializerInfo{}}}
	chosen, ok := negotiation.NegotiateMediaTypeOptions(strings.Join(r.Header.Values("Accept"), ","), json, offers)
	return ptr.Deref(chosen.Convert, schema.GroupVersionKind{}), ok
}

func (r *request) format() (format, error) {
	metadataKind := "PartialObjectMetadata"
	if r.info.Verb == "list" {
		metadataKind += "List"
	}
	as, ok := r.negotiate(func(as schema.GroupVersionKind) bool {
		return as.Group == metav1.GroupName && (as.Version == "v1" || as.Version == "v1beta1") && (as.Kind == metadataKind || as.Kind == "Table")
	})
	switch {
	case !ok:
		return format{}, fleet.Errorf(http.StatusNotAcceptable,
			"the fleet answers in application/json, also as Table or %s, and the request accepts none of those", metadataKind)
	case as.Kind == "":
		return format{}, nil
	case as.Kind == metadataKind:
		return format{form: metadataOnly, metaVersion: as.GroupVersion().String()}, nil
	}
	include := cmp.Or(metav1.IncludeObjectPolicy(r.query.Get("includeObject")), metav1.IncludeMetadata)
	if include != metav1.IncludeNone && include != metav1.IncludeMetadata && include != metav1.IncludeObject {
		return format{}, fleet.Errorf(http.StatusBadRequest, "includeObject must be None, Metadata or Object, not %q", include)
	}
	isKubectl := r.kubectlCommand() != "" || strings.HasPrefix(r.UserAgent(), "kubectl/")
	return format{form: tableRow, metaVersion: as.GroupVersion().String(), include: include, forPrinting: isKubectl && include == metav1.IncludeMetadata}, nil
}
