package rewrite

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Body is the body of a write, as JSON.
type Body struct {
	// ContentType is the one to send it with.
	ContentType string
	JSON        string
}

// ParseBody checks a request's body, and turns YAML and protobuf into JSON. What it cannot read it refuses: the
// member might be able to, and would then find the fleet's version in it.
func ParseBody(contentType string, data []byte) (Body, error) {
	mediaType, _, err := mime.ParseMediaType(contentType)
	if contentType == "" {
		mediaType, err = runtime.ContentTypeJSON, nil
	}
	if err != nil {
		return Body{}, unsupported("the Content-Type %q cannot be read: %v", contentType, err)
	}
	body := Body{ContentType: mediaType}
	switch mediaType {
	case runtime.ContentTypeJSON, string(types.JSONPatchType), string(types.MergePatchType), string(types.StrategicMergePatchType):
	case runtime.ContentTypeYAML:
		body.ContentType = runtime.ContentTypeJSON
		fallthrough
	case string(types.ApplyYAMLPatchType): // JSON is YAML too
		if !json.Valid(data) {
			if data, err = yamlToJSON(data); err != nil {
				return Body{}, err
			}
		}
	case runtime.ContentTypeProtobuf:
		body.ContentType = runtime.ContentTypeJSON
		if data, err = protobufToJSON(data); err != nil {
			return Body{}, err
		}
	default:
		return Body{}, unsupported("the body's format %q is not supported: send JSON, YAML or protobuf", mediaType)
	}
	if !json.Valid(data) { // which also bounds its depth
		return Body{}, apierrors.NewBadRequest(fmt.Sprintf("the body is not valid JSON: %v", json.Unmarshal(data, new(struct{}))))
	}
	body.JSON = string(bytes.TrimSpace(data))
	switch parsed := gjson.Parse(body.JSON); {
	case body.isJSONPatch() && !parsed.IsArray():
		return Body{}, apierrors.NewBadRequest("a JSON patch must be an array of operations")
	case !body.isJSONPatch() && !parsed.IsObject():
		return Body{}, apierrors.NewBadRequest("the body must be an object")
	}
	return body, nil
}

func unsupported(format string, args ...any) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnsupportedMediaType,
		Reason: metav1.StatusReasonUnsupportedMediaType, Message: fmt.Sprintf(format, args...),
	}}
}

func (b Body) isJSONPatch() bool { return b.ContentType == string(types.JSONPatchType) }

// Clusters returns the members that the body's qualified fields name. The annotation is not among those.
func (b Body) Clusters(s *Shape, members Members) []string {
	u := undoer{Target: Target{Members: members}, root: s}
	if !b.isJSONPatch() {
		u.undo(nil, s, gjson.Parse(b.JSON))
	}
	return u.named
}

// Undo returns the body in the terms of the member that it goes to.
func (b Body) Undo(s *Shape, target Target) ([]byte, error) {
	u := undoer{Target: target, root: s}
	undone := make([]byte, 0, len(b.JSON))
	if b.isJSONPatch() {
		undone = u.undoJSONPatch(undone, gjson.Parse(b.JSON))
	} else {
		undone, _ = u.undo(undone, s, gjson.Parse(b.JSON))
	}
	if u.err != nil {
		return nil, u.err
	}
	return undone, nil
}

// WithMetadata returns a copy of a patch, or of a whole object, that has some more fields in its metadata.
func WithMetadata(body, fields map[string]any) map[string]any {
	own, _ := body["metadata"].(map[string]any)
	metadata := map[string]any{}
	maps.Copy(metadata, own)
	maps.Copy(metadata, fields)
	body = maps.Clone(body)
	body["metadata"] = metadata
	return body
}
