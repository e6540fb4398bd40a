package opensearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	// KeepAlive is how long OpenSearch keeps a point in time after its last use.
	KeepAlive = 5 * time.Minute
	// pointTimeout is short, because opening a point in time is how a query learns that OpenSearch is down.
	pointTimeout = 5 * time.Second
	// silence is how long one such timeout answers for other queries. Each of a burst would otherwise hold one of
	// its user's turns for as long, and those that need only the cache would time out behind them.
	silence = time.Second
)

var errSilent = fmt.Errorf("OpenSearch has not answered within %s", pointTimeout)

// Point is the index as it was at one moment, records included.
type Point struct {
	Client *Client
	ID     string
}

// shards is the part of a reply that says whether it is whole.
type shards struct {
	TimedOut bool                 `json:"timed_out"`
	Shards   struct{ Failed int } `json:"_shards"`
}

func (s *shards) err() error {
	if s.TimedOut || s.Shards.Failed > 0 {
		return errors.New("OpenSearch answered for only some of the index's shards")
	}
	return nil
}

// OpenPoint returns a point in time, which should be closed. Only its own time limit ends it: a request that was
// given up would leave one open that nobody knows of.
func (c *Client) OpenPoint(ctx context.Context) (Point, error) {
	var reply struct {
		ID string `json:"pit_id"`
	}
	path := fmt.Sprintf("/%s/_search/point_in_time?keep_alive=%.0fs&allow_partial_pit_creation=false", c.Index(), KeepAlive.Seconds())
	switch err := c.promptly(context.WithoutCancel(ctx), func(ctx context.Context) error { return c.Do(ctx, http.MethodPost, path, nil, &reply) }); {
	case err != nil:
		return Point{}, err
	case reply.ID == "":
		return Point{}, errors.New("OpenSearch's reply has no point in time")
	}
	return Point{c, reply.ID}, nil
}

// Resume returns the records of a resource as the first request of a later page, and so waits no longer than OpenPoint.
func (p Point) Resume(ctx context.Context, resource string) (records []*Record, err error) {
	err = p.Client.promptly(ctx, func(ctx context.Context) error {
		records, err = p.Client.Records(ctx, p.ID, resource)
		return err
	})
	return records, err
}

func (c *Client) promptly(ctx context.Context, request func(context.Context) error) error {
	if last := c.silent.Load(); last != nil && time.Since(*last) < silence {
		return errSilent
	}
	ctx, cancel := context.WithTimeoutCause(ctx, pointTimeout, errSilent)
	defer cancel()
	err := request(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		c.silent.Store(new(time.Now()))
		return errSilent
	}
	return err
}

// Close frees a point in time, even if ctx has ended. If it fails, OpenSearch does so after KeepAlive.
func (p Point) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pointTimeout)
	defer cancel()
	_ = p.Client.Do(ctx, http.MethodDelete, "/_search/point_in_time", clause{"pit_id": []string{p.ID}}, nil)
}

func (p Point) search(ctx context.Context, filter *Filter, body clause, reply interface{ err() error }) error {
	body["pit"], body["query"] = clause{"id": p.ID}, filter.query()
	if err := p.Client.Do(ctx, http.MethodPost, "/_search?allow_partial_search_results=false", body, reply); err != nil {
		return err
	}
	return reply.err()
}
