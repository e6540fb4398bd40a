package search

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"fleetlens.io/fleetlens/internal/index/opensearch"
)

// An OpenSearch node holds 300 points in time by default, and counts one for each of its shards.
const maxPoints, maxPointsPerUser = 48, 8

// point is a point in time that serves one caller's pages of one query. The caller learns only its handle.
type point struct {
	opensearch.Point
	handle string
	caller string
	spec   uint64

	user string
	kept time.Time
}

func newPoint(opened opensearch.Point, caller string, spec uint64) *point {
	return &point{Point: opened, handle: rand.Text(), caller: caller, spec: spec}
}

// points holds the points in time that wait for another page. One that is in use is not among them, so it is never
// closed under a query.
type points struct {
	mu   sync.Mutex
	idle []*point // the oldest first
}

// open opens a point in time. With many shards on a node the idle ones reach its limit before ours, and give way.
func (p *points) open(ctx context.Context, client *opensearch.Client) (opensearch.Point, error) {
	for {
		opened, err := client.OpenPoint(ctx)
		if !opensearch.HasTooManyPoints(err) || ctx.Err() != nil {
			return opened, err
		}
		p.mu.Lock()
		surplus := p.surplus(0)
		p.mu.Unlock()
		if surplus == nil {
			return opened, err
		}
		surplus.Client = client // the credentials may have changed
		surplus.Close(ctx)
	}
}

// take returns a point for its own caller and query, or nil.
func (p *points) take(handle string, caller string, spec uint64) *point {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expire()
	return p.remove(func(idle *point) bool { return idle.handle == handle && idle.caller == caller && idle.spec == spec })
}

// keep holds a point for its next page, and closes the one that has to make room.
func (p *points) keep(ctx context.Context, user string, held *point) {
	if surplus := p.add(user, held); surplus != nil {
		surplus.Client = held.Client
		surplus.Close(ctx)
	}
}

// add returns the point that has to make room, if any.
func (p *points) add(user string, held *point) *point {
	p.mu.Lock()
	defer p.mu.Unlock()
	held.user, held.kept = user, time.Now()
	p.idle = append(p.idle, held)
	return p.surplus(maxPoints)
}

// surplus removes the oldest point of the user who has the most, if there are too many of theirs or in all.
func (p *points) surplus(limit int) *point {
	p.expire()
	counts, most := map[string]int{}, 0
	for _, idle := range p.idle {
		counts[idle.user]++
		most = max(most, counts[idle.user])
	}
	if most <= maxPointsPerUser && len(p.idle) <= limit {
		return nil
	}
	return p.remove(func(idle *point) bool { return counts[idle.user] == most })
}

// expire forgets what OpenSearch closes by itself.
func (p *points) expire() {
	p.idle = slices.DeleteFunc(p.idle, func(idle *point) bool { return time.Since(idle.kept) > opensearch.KeepAlive })
}

func (p *points) remove(matches func(*point) bool) *point {
	at := slices.IndexFunc(p.idle, matches)
	if at < 0 {
		return nil
	}
	found := p.idle[at]
	p.idle = slices.Delete(p.idle, at, at+1)
	return found
}
