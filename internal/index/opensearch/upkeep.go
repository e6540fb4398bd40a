package opensearch

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

const (
	generationsPerPage = 5000
	// deletionsPerRequest keeps a request well within requestTimeout.
	deletionsPerRequest = 20_000
)

// Count returns the number of objects in a generation, as of the last refresh.
func (c *Client) Count(ctx context.Context, generation string) (int64, error) {
	var reply hits
	err := c.Do(ctx, http.MethodPost, "/"+c.Index()+"/_search?allow_partial_search_results=false",
		fmt.Appendf(nil, `{"size": 0, "track_total_hits": true, "query": {"term": {"generation": %q}}}`, generation), &reply)
	return reply.Hits.Total.Value, err
}

// Generations returns every generation that has documents, as of the last refresh.
func (c *Client) Generations(ctx context.Context) ([]string, error) {
	var generations []string
	for after := ""; ; after = generations[len(generations)-1] {
		var reply struct {
			Aggregations struct {
				All struct {
					Buckets []struct{ Key struct{ ID string } }
				}
			}
		}
		err := c.Do(ctx, http.MethodPost, "/"+c.Index()+"/_search?allow_partial_search_results=false", fmt.Appendf(nil,
			`{"size": 0, "aggs": {"all": {"composite": {"size": %d, "after": {"id": %q}, "sources": [{"id": {"terms": {"field": "generation"}}}]}}}}`,
			generationsPerPage, after), &reply)
		for _, bucket := range reply.Aggregations.All.Buckets {
			generations = append(generations, bucket.Key.ID)
		}
		if err != nil || len(reply.Aggregations.All.Buckets) < generationsPerPage {
			return generations, err
		}
	}
}

// DeleteGeneration deletes a generation's objects.
func (c *Client) DeleteGeneration(ctx context.Context, generation string) error {
	return c.deleteAll(ctx, fmt.Appendf(nil, `{"query": {"term": {"generation": %q}}}`, generation))
}

// DeleteTombstones deletes the tombstones that were made before a time.
func (c *Client) DeleteTombstones(ctx context.Context, before time.Time) error {
	return c.deleteAll(ctx, fmt.Appendf(nil, `{"query": {"range": {"deleted": {"lt": %d}}}}`, before.Unix()))
}

// deleteAll spares a document that changes after it has been found.
func (c *Client) deleteAll(ctx context.Context, query []byte) error {
	path := fmt.Sprintf("/%s/_delete_by_query?conflicts=proceed&scroll_size=2000&max_docs=%d", c.Index(), deletionsPerRequest)
	for {
		var reply struct{ Deleted int }
		if err := c.Do(ctx, http.MethodPost, path, query, &reply); err != nil || reply.Deleted < deletionsPerRequest {
			return err
		}
		if err := c.Refresh(ctx); err != nil {
			return err
		}
	}
}
