package listwatch

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Shape is what it takes to make sense of a resource's cells and fields.
type Shape struct {
	Columns []metav1.TableColumnDefinition
	// DatePaths has the JSONPath of each date column of a CRD, by the column's name.
	DatePaths        map[string]string
	SelectableFields []string
}

var errRedefined = errors.New("its columns or selectable fields have changed")

func (s Shape) equal(other Shape) bool {
	return slices.Equal(s.Columns, other.Columns) && maps.Equal(s.DatePaths, other.DatePaths) && slices.Equal(s.SelectableFields, other.SelectableFields)
}

// checkColumns accepts none at all, since only the first event of a watch has them.
func (s Shape) checkColumns(columns []metav1.TableColumnDefinition) error {
	if len(columns) > 0 && !slices.Equal(s.Columns, columns) {
		return errRedefined
	}
	return nil
}

// definition reads the resource's CRD. It lists by name, since the reader has no right to get. Without a right
// to list CRDs, date columns other than Age stand still, and selectable fields are refused.
func (r Remote) definition(ctx context.Context) (Shape, error) {
	gvr := r.Resource.GVR
	if !strings.Contains(gvr.Group, ".") || scheme.Scheme.Recognizes(r.Resource.GVK()) {
		return Shape{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	//nolint:bodyclose // ReadAll closes it
	resp, err := r.Member.Read(member.NewRequest(ctx, http.MethodGet, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
		url.Values{"fieldSelector": {"metadata.name=" + gvr.GroupResource().String()}}, nil))
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return Shape{}, nil
	}
	if err != nil {
		return Shape{}, err
	}
	body, err := member.ReadAll(resp)
	if err != nil {
		return Shape{}, err
	}
	d := Shape{DatePaths: map[string]string{}}
	version := gjson.GetBytes(body, "items.0.spec.versions.#(name=="+rawjson.Quote(gvr.Version)+")")
	for _, column := range version.Get(`additionalPrinterColumns.#(type=="date")#`).Array() {
		d.DatePaths[strings.Clone(column.Get("name").Str)] = strings.Clone(column.Get("jsonPath").Str)
	}
	for _, path := range version.Get("selectableFields.#.jsonPath").Array() {
		d.SelectableFields = append(d.SelectableFields, strings.Clone(path.Str))
	}
	return d, nil
}
