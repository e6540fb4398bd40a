package proxy

import (
	"cmp"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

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
}

// acceptedJSON returns the parameters of each media type in the Accept header that JSON satisfies, the preferred first.
func (r *request) acceptedJSON() []map[string]string {
	var accepted []map[string]string
	for clause := range strings.SplitSeq(cmp.Or(strings.Join(r.Header.Values("Accept"), ","), "*/*"), ",") {
		mediaType, params, err := mime.ParseMediaType(clause)
		if err == nil && (mediaType == runtime.ContentTypeJSON || mediaType == "application/*" || mediaType == "*/*") {
			accepted = append(accepted, params)
		}
	}
	quality := func(params map[string]string) float64 {
		q, _ := strconv.ParseFloat(cmp.Or(params["q"], "1"), 64)
		return q
	}
	slices.SortStableFunc(accepted, func(a, b map[string]string) int { return cmp.Compare(quality(b), quality(a)) })
	return accepted
}

func (r *request) format() (format, error) {
	metadataKind := "PartialObjectMetadata"
	if r.info.Verb == "list" {
		metadataKind += "List"
	}
	for _, params := range r.acceptedJSON() {
		f := format{metaVersion: params["g"] + "/" + params["v"]}
		switch {
		case params["as"] == "":
			return format{}, nil
		case params["g"] != metav1.GroupName || params["v"] != "v1" && params["v"] != "v1beta1":
		case params["as"] == metadataKind:
			f.form = metadataOnly
			return f, nil
		case params["as"] == "Table":
			f.form, f.include = tableRow, cmp.Or(metav1.IncludeObjectPolicy(r.query.Get("includeObject")), metav1.IncludeMetadata)
			if f.include != metav1.IncludeNone && f.include != metav1.IncludeMetadata && f.include != metav1.IncludeObject {
				return f, fleet.Errorf(http.StatusBadRequest, "includeObject must be None, Metadata or Object, not %q", f.include)
			}
			return f, nil
		}
	}
	return format{}, fleet.Errorf(http.StatusNotAcceptable,
		"the fleet answers in application/json, also as Table or %s, and the request accepts none of those", metadataKind)
}
