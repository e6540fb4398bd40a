package member

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// maxReplayBytes bounds a body that is kept for an alternate. It is more than kube-apiserver takes for an object.
const maxReplayBytes = 4 << 20

// sendAsAny sends a request with the member's own credentials and, if those are refused, with each of its alternates'
// until one is not. A refused request has changed nothing, so a write is still made once at most.
func (t *transports) sendAsAny(via func(*transports) http.RoundTripper, req *http.Request) (*http.Response, error) {
	hasBody := req.Body != nil && req.Body != http.NoBody
	if len(t.alternates) == 0 || hasBody && (req.ContentLength < 0 || req.ContentLength > maxReplayBytes) {
		return t.send(via(t), req)
	}
	var body []byte
	if hasBody {
		var err error
		body, err = io.ReadAll(req.Body)
		if err := errors.Join(err, req.Body.Close()); err != nil {
			return nil, errors.Join(err, ErrNotSent)
		}
	}
	var refusal *http.Response
	for _, as := range append([]*transports{t}, t.alternates...) {
		attempt := *req
		if hasBody {
			attempt.Body = io.NopCloser(bytes.NewReader(body))
		}
		resp, err := as.send(via(as), &attempt)
		if refusal != nil && errors.Is(err, ErrNotSent) { // a context that is logged out adds no rights
			continue
		} else if err != nil {
			return nil, err
		}
		if refused, err := isRefusal(req, resp); err != nil {
			return nil, err
		} else if !refused {
			return resp, nil
		}
		if refusal == nil || refusal.StatusCode == http.StatusUnauthorized {
			refusal = resp
		}
	}
	return refusal, nil
}

// isRefusal reports whether a reply refuses a request, or says no to an access review. The body of a reply that may
// be one is moved to memory, so it need not be closed.
func isRefusal(req *http.Request, resp *http.Response) (bool, error) {
	refused := resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
	if !refused && (resp.StatusCode != http.StatusCreated || !strings.HasSuffix(req.URL.Path, "/selfsubjectaccessreviews")) {
		return false, nil
	}
	body, err := ReadAll(resp)
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return refused || gjson.GetBytes(body, "status.allowed").Type == gjson.False, err
}
