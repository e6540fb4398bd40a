package ingest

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
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
)

// Definition is what only a resource's CRD can tell.
type Definition struct {
	DatePaths        map[string]string
	SelectableFields []string
}

// Definition reads the resource's CRD. It lists by name, since the reader has no right to get. Without a right
// to list CRDs, date columns other than Age stand still, and selectable fields are refused.
func (r Remote) Definition(ctx context.Context) (Definition, error) {
	gvr := r.Resource.GVR
	if !strings.Contains(gvr.Group, ".") || scheme.Scheme.Recognizes(r.Resource.GVK()) {
		return Definition{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	//nolint:bodyclose // ReadAll closes it
	resp, err := r.Member.Read(member.NewRequest(ctx, http.MethodGet, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
		url.Values{"fieldSelector": {"metadata.name=" + gvr.GroupResource().String()}}, nil))
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return Definition{}, nil
	}
	if err != nil {
		return Definition{}, err
	}
	body, err := member.ReadAll(resp)
	if err != nil {
		return Definition{}, err
	}
	d := Definition{DatePaths: map[string]string{}}
	version := gjson.GetBytes(body, "items.0.spec.versions.#(name=="+rawjson.Quote(gvr.Version)+")")
	for _, column := range version.Get(`additionalPrinterColumns.#(type=="date")#`).Array() {
		d.DatePaths[strings.Clone(column.Get("name").Str)] = strings.Clone(column.Get("jsonPath").Str)
	}
	for _, path := range version.Get("selectableFields.#.jsonPath").Array() {
		d.SelectableFields = append(d.SelectableFields, strings.Clone(path.Str))
	}
	return d, nil
}

// describe returns the source for the stream's entries: the present one, if nothing has changed.
func (s *stream) describe(d Definition, columns []metav1.TableColumnDefinition) *cache.Source {
	source := LiveSource(s.feed.member, s.resource, nil)
	gr := s.resource.GVR.GroupResource()
	source.Layout = table.NewLayout(gr, columns, d.DatePaths)
	source.Fields = cache.SelectableFields(gr, d.SelectableFields)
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
