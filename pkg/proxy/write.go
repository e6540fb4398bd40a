package proxy

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func (p *proxy) write(w http.ResponseWriter, r *request) error {
	if err := r.caller.Writable(); err != nil {
		return err
	}
	f, err := r.format()
	if err != nil {
		return err
	}
	body, err := r.readBody()
	if err != nil {
		return err
	}
	object, err := r.ownerOfWrite(body)
	if err != nil {
		return err
	}
	undone, err := r.toMember(object, body)
	if err != nil {
		return err
	}
	uid := object.UID()
	rp := r.roundTrip(object, r.outgoing(r.Context(), object, f, body.ContentType, undone))
	if fleet.Warn(r.Context(), rp.warnings...); rp.err != nil {
		return rp.err
	}
	if object.Name == "" && rp.entry != nil {
		object.Name = rp.entry.Name()
	}
	r.warnOfOwner(object)
	if outcome, stored := r.outcomeOf(body, rp, uid); stored {
		object.Await(r.Context(), outcome)
	}
	return r.sendReply(w, f, object, rp)
}

// readBody returns the request's body, which only a delete may lack.
func (r *request) readBody() (rewrite.Body, error) {
	data, err := io.ReadAll(r.Body)
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return rewrite.Body{}, err
	case err != nil:
		return rewrite.Body{}, apierrors.NewBadRequest("the body cannot be read: " + err.Error())
	case len(data) == 0 && r.Method == http.MethodDelete:
		return rewrite.Body{}, nil
	}
	return rewrite.ParseBody(r.Header.Get("Content-Type"), data)
}

func (r *request) bodyShape() *rewrite.Shape {
	if r.Method == http.MethodDelete {
		return rewrite.DeleteOptions()
	}
	return rewrite.ShapeOf(r.resource.GVR.GroupResource(), r.info.Subresource)
}

func (r *request) ownerOfWrite(body rewrite.Body) (*fleet.Object, error) {
	switch {
	case r.info.Verb == "create" && r.info.Name == "":
		return r.ownerOfNew(body, "")
	case r.info.Name == "":
		return nil, fleet.Errorf(http.StatusMethodNotAllowed,
			"the fleet does not %s a whole collection: name each object, or use a cluster's own context, at %s",
			strings.TrimSuffix(r.info.Verb, "collection"), searchv1alpha1.ScopePath("CLUSTER"))
	}
	object, err := r.locate(r.info.Name)
	if apierrors.IsNotFound(err) && body.ContentType == string(types.ApplyYAMLPatchType) && r.info.Subresource == "" {
		return r.ownerOfNew(body, r.info.Name) // an apply creates what is missing
	}
	return object, err
}

// ownerOfNew returns the one member that the qualified fields of an object to be created name.
func (r *request) ownerOfNew(body rewrite.Body, name string) (*fleet.Object, error) {
	clusters := body.Clusters(r.bodyShape(), r.caller.Names())
	if r.namespaceIn != "" && !slices.Contains(clusters, r.namespaceIn) {
		clusters = append(clusters, r.namespaceIn)
	}
	switch {
	case len(clusters) == 0:
		return nil, fleet.Errorf(http.StatusMethodNotAllowed,
			"a new object needs a cluster: write its name as NAME@CLUSTER, or use that cluster's own context, at %s",
			searchv1alpha1.ScopePath("CLUSTER"))
	case len(clusters) > 1:
		return nil, fleet.Errorf(http.StatusBadRequest,
			"the object's fields name more than one cluster (%s), and it can be created in only one", strings.Join(clusters, ", "))
	}
	r.auditMembers(clusters[0])
	object, err := r.caller.In(r.caller.Member(clusters[0]), r.resource, r.info.Namespace, name, true, fleet.ToChange)
	if err != nil {
		return nil, err
	}
	asked := gjson.Get(body.JSON, "metadata.name").Str
	object.Named = asked == "" || strings.Contains(asked, "@"+clusters[0])
	return object, nil
}

// toMember undoes what reads added, in the body and in the query.
func (r *request) toMember(object *fleet.Object, body rewrite.Body) ([]byte, error) {
	target := rewrite.Target{
		Members: r.caller.Names(), Cluster: object.Member.Name, Name: object.Name,
		Version: func(version string) (string, error) {
			if object.Name == "" {
				return "", apierrors.NewBadRequest("resourceVersion should not be set on objects to be created")
			}
			return object.MemberVersion(r.Context(), r.info.Verb, r.info.Subresource, version)
		},
		Lacks: func(key string) bool {
			if key == "labels" && !r.qualifies(object) {
				return false
			}
			stored, err := object.Fetch(r.Context())
			return err == nil && !gjson.GetBytes(stored, "metadata."+key).IsObject()
		},
	}
	// A delete without a body may have its precondition here.
	for i, version := range r.query["resourceVersion"] {
		if version == "" || version == "0" {
			continue
		}
		var err error
		r.query["resourceVersion"][i], err = target.Version(version)
		if err != nil {
			return nil, err
		}
	}
	if body.JSON == "" {
		return nil, nil
	}
	return body.Undo(r.bodyShape(), target)
}
