package opensearch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
)

// Write sends operations in one request. It returns the outcome of each, or else an error for all. An operation
// that finds the same or a newer version in place has succeeded.
func (c *Client) Write(ctx context.Context, operations []Operation) ([]error, error) {
	var reply struct {
		Items []struct {
			Index struct {
				Status int
				Error  json.RawMessage
			}
		}
	}
	path := "/" + c.Index() + "/_bulk?require_alias=true&timeout=30s&filter_path=items.*.status,items.*.error"
	if err := c.Do(ctx, http.MethodPost, path, []byte(slices.Concat(operations...)), &reply); err != nil {
		return nil, err
	}
	if len(reply.Items) != len(operations) {
		return nil, fmt.Errorf("OpenSearch answered %d of %d operations", len(reply.Items), len(operations))
	}
	outcomes := make([]error, len(operations))
	for i, item := range reply.Items {
		switch item.Index.Status {
		case http.StatusOK, http.StatusCreated, http.StatusConflict:
		default:
			outcomes[i] = newError(item.Index.Status, gjson.ParseBytes(item.Index.Error))
		}
	}
	return outcomes, nil
}
