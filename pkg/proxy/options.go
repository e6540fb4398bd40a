package proxy

import (
	"maps"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	listscheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// listOptions is the query of a list or a watch.
type listOptions struct {
	internalversion.ListOptions
	fleet.Read
	format format
	// version is the resourceVersion, or 0.
	version int64
}

func (r *request) listOptions() (*listOptions, error) {
	o := &listOptions{Read: fleet.Read{Resource: r.resource, Namespace: r.info.Namespace}}
	query := maps.Clone(r.query)
	query.Del("labelSelector") // the standard parser refuses a suffix
	query.Del("fieldSelector")
	if err := listscheme.ParameterCodec.DecodeParameters(query, metav1.SchemeGroupVersion, &o.ListOptions); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	o.Watch = r.info.Verb == "watch"
	if errs := validation.ValidateListOptions(&o.ListOptions, true); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "ListOptions"}, "", errs)
	}
	if o.ShardSelector != "" {
		return nil, apierrors.NewBadRequest("the fleet does not support shardSelector")
	}
	var err error
	o.format, err = r.format()
	if err != nil {
		return nil, err
	}
	o.Cells, o.ForPrinting, o.OneOff = o.format.form == tableRow, o.format.forPrinting, o.ResourceVersion == ""
	o.MetadataOnly = o.format.form != wholeObject && o.format.include != metav1.IncludeObject
	o.version, err = fleet.ParseVersion(o.ResourceVersion)
	if err != nil {
		return nil, err
	}
	labelSelector, fieldSelector := r.query.Get("labelSelector"), r.query.Get("fieldSelector")
	if r.namespaceIn != "" {
		labelSelector = and(labelSelector, fleetv1alpha1.ClusterKey+"="+r.namespaceIn)
	}
	if r.info.Name != "" { // from the old form /watch/pods/NAME
		fieldSelector = and(fieldSelector, cache.FieldName+"="+fields.EscapeValue(r.info.Name))
	}
	o.Selection, err = fleet.ParseSelection(labelSelector, fieldSelector, r.caller.Names())
	if err != nil {
		return nil, err
	}
	o.OneCopy = o.isByName() && r.mayRepeatNames(o) && r.keysByName(o)
	return o, nil
}

func and(selector, requirement string) string {
	return strings.TrimPrefix(selector+","+requirement, ",")
}

// qualifiesList reports whether a list or a watch uses qualified names. A Namespace has one only if it was asked
// for by one.
func (r *request) qualifiesList(o *listOptions, pinned func() bool) bool {
	if fleet.IsNamespaces(r.resource) {
		return o.isByName() && o.Selection.Pinned != "" && strings.Contains(o.Selection.Text[1], "@")
	}
	// kubectl events makes its own columns, and the name of each event's object is the only place for a cluster.
	if r.kubectlCommand() == "events" && len(r.caller.Members) > 1 {
		return true
	}
	return r.caller.Scope.QualifiedNames || o.Selection.Pinned != "" || pinned()
}
