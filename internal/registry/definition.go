package registry

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/discovery"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/rawjson"
	"fleetlens.io/fleetlens/internal/table"
)

// definition is what only a resource's CRD can tell.
type definition struct {
	datePaths        map[string]string
	selectableFields []string
}

// definition reads the resource's CRD. It lists by name, since the reader has no right to get. Without a right
// to list CRDs, date columns other than Age stand still, and selectable fields are refused.
func (s *stream) definition() (definition, error) {
	gvr := s.resource.GVR
	if !strings.Contains(gvr.Group, ".") || scheme.Scheme.Recognizes(s.resource.GVK()) {
		return definition{}, nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, pageTimeout)
	defer cancel()
	//nolint:bodyclose // ReadAll closes it
	resp, err := s.feed.member.Read(member.NewRequest(ctx, http.MethodGet, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
		url.Values{"fieldSelector": {"metadata.name=" + gvr.GroupResource().String()}}, nil))
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return definition{}, nil
	}
	if err != nil {
		return definition{}, err
	}
	body, err := member.ReadAll(resp)
	if err != nil {
		return definition{}, err
	}
	d := definition{datePaths: map[string]string{}}
	version := gjson.GetBytes(body, "items.0.spec.versions.#(name=="+rawjson.Quote(gvr.Version)+")")
	for _, column := range version.Get(`additionalPrinterColumns.#(type=="date")#`).Array() {
		d.datePaths[strings.Clone(column.Get("name").Str)] = strings.Clone(column.Get("jsonPath").Str)
	}
	for _, path := range version.Get("selectableFields.#.jsonPath").Array() {
		d.selectableFields = append(d.selectableFields, strings.Clone(path.Str))
	}
	return d, nil
}

// describe returns the source for the stream's entries: the present one, if nothing has changed.
func (s *stream) describe(d definition, columns []metav1.TableColumnDefinition) *cache.Source {
	source := LiveSource(s.feed.member, s.resource, nil)
	gr := s.resource.GVR.GroupResource()
	source.Layout = table.NewLayout(gr, columns, d.datePaths)
	source.Fields = cache.SelectableFields(gr, d.selectableFields)
	if present := s.status.Load().source; present != nil && present.Equal(source) {
		return present
	}
	return source
}

// LiveSource describes the objects in a reply that a member has just made.
func LiveSource(m *member.Member, resource *discovery.Resource, columns []metav1.TableColumnDefinition) *cache.Source {
	return &cache.Source{
		Cluster: m.Name, Member: m.ID, Kind: resource.GVK(),
		Layout: table.NewLiveLayout(columns),
	}
}
