package proxy

import (
	"encoding/base64"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
)

// cursor is what a continue token holds. It needs no signature: each page is authorized anew, so a forged one can
// only ask for what the caller could list anyway.
type cursor struct {
	Version   int64     `json:"v"`
	Resource  string    `json:"r"`
	After     cache.Key `json:"k"`
	Qualified bool      `json:"q,omitempty"`
}

func (c cursor) String() string {
	text, _ := json.Marshal(c) // strings and numbers always encode
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseCursor(token, resource string) (cursor, error) {
	var c cursor
	text, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(text, &c) != nil || c.Version <= 0 || c.After.Name == "" {
		return cursor{}, apierrors.NewBadRequest("continue key is not valid: it is not one that the fleet gave out")
	}
	if c.Resource != resource {
		return cursor{}, apierrors.NewBadRequest("continue key is not valid: it is from a list of another resource")
	}
	return c, nil
}
