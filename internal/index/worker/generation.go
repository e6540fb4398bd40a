package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/listwatch"
)

// firstPage is small, since nothing is known yet of the objects' size.
const firstPage = 50

// generation is one list of a stream and the watch that goes with it. It ends when only a new list can be believed.
type generation struct {
	opensearch.Generation
	session  *session
	shape    opensearch.Shape
	began    time.Time
	follower listwatch.Follower

	ctx    context.Context
	cancel context.CancelCauseFunc
	// changing is held while a change is taken in, so that an audit can stop them.
	changing sync.Mutex

	// The session's mutex guards the rest.
	progress
	receipt *receipt
	// complete is set once the whole list is searchable.
	complete bool
	// uncounted is set if the list was not of one moment, so that objects is only near the truth.
	uncounted bool
}

// progress is how far a generation has been handed to the writer.
type progress struct {
	position string
	objects  int64
	// problem is why the watch is not running.
	problem error
}

func (x *session) newGeneration() *generation {
	g := &generation{
		Generation: opensearch.Generation{ID: rand.Text()[:16], Resource: x.name.Resource},
		session:    x, began: time.Now(),
		progress: progress{problem: errResuming}, receipt: newReceipt(),
	}
	if x.writesFacts {
		g.Facts = &x.worker.facts
	}
	g.ctx, g.cancel = context.WithCancelCause(x.ctx)
	g.follower = listwatch.Follower{Remote: x.remote, Handler: g, PageSize: firstPage, Lists: x.worker.lists, Unordered: true}
	return g
}

// resumed returns the generation of the session's record.
func (x *session) resumed() *generation {
	g, r := x.newGeneration(), x.record
	g.ID, g.position, g.objects, g.complete = r.Generation, r.Position, r.Objects, true
	if !r.HasFacts {
		g.Facts = nil
	}
	g.follower.Cursor = listwatch.Cursor{
		Version: r.Position, Outages: x.remote.Member.Health().Outages, Suspect: true,
		Shape: listwatch.Shape{Columns: r.Columns, DatePaths: r.DatePaths, SelectableFields: r.SelectableFields},
	}
	g.describe()
	return g
}

// describe takes the follower's shape, the first time that it is called.
func (g *generation) describe() {
	if g.Source == nil {
		x, shape := g.session, g.follower.Shape
		g.shape = opensearch.Shape{
			Kind: x.remote.Resource.Kind, Columns: shape.Columns, DatePaths: shape.DatePaths, SelectableFields: shape.SelectableFields, HasFacts: g.Facts != nil,
		}
		g.Source = (&opensearch.Record{Stream: x.name, Shape: g.shape}).Source(x.remote.Member)
	}
}

func (g *generation) reached() progress {
	g.session.mu.Lock()
	defer g.session.mu.Unlock()
	return g.progress
}

// write hands one state of an object to the writer. It waits for room until ctx ends.
func (g *generation) write(ctx context.Context, kind watch.EventType, object, cells []byte) error {
	x := g.session
	e, err := g.Source.LiveEntry(object, cells)
	if err != nil {
		return err
	} else if e.Name() == "" {
		return errors.New("an object has no name")
	}
	item := &write{session: x.ctx, fail: x.end}
	if kind == watch.Deleted {
		item.operation, err = g.Delete(e, time.Now())
	} else {
		item.operation, err = g.Put(e, object, cells)
	}
	if err != nil {
		return err
	}
	x.mu.Lock()
	item.receipt = g.receipt
	item.receipt.add()
	x.mu.Unlock()
	if err := x.worker.writer.add(ctx, item); err != nil {
		item.receipt.done()
		return err
	}
	return nil
}

// settle returns the generation's present progress, once all of that is in the index.
func (g *generation) settle(ctx context.Context) (progress, error) {
	g.session.mu.Lock()
	reached, receipt := g.progress, g.receipt
	g.receipt = receipt.seal()
	g.session.mu.Unlock()
	select {
	case <-receipt.settled:
		return reached, nil
	case <-ctx.Done():
		return progress{}, ctx.Err()
	}
}

// persist repeats something that OpenSearch fails at, for as long as the generation lasts.
func (g *generation) persist(attempt func() error) error {
	retry := member.NewRetry(g.ctx, g.session.worker.options.heartbeat()/2, "Waiting for OpenSearch")
	for err := attempt(); err != nil; err = attempt() {
		if !retry.Pause(err) {
			return err
		}
	}
	return nil
}

func (g *generation) refresh() error {
	client, err := g.session.worker.store.Client()
	if err != nil {
		return err
	}
	return client.Refresh(g.ctx)
}
