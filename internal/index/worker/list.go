package worker

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/ingest"
)

const (
	// firstPage is small, since nothing is known yet of the objects' size.
	firstPage   = 50
	pageTimeout = 2 * time.Minute
	// pageAttempts is how often one page is asked for. A member gives up on a reply that is read slowly.
	pageAttempts = 3
)

// lister reads a generation's list, and holds one object at a time.
type lister struct {
	*generation
	definition ingest.Definition
	// read and bytes count the objects so far, those that were read twice included.
	read, bytes int
}

// build writes a new list, and returns why the generation ended. The watch starts after the first page, because a
// member forgets its changes sooner than a long list takes. The order in which the two write does not matter.
func (g *generation) build() error {
	x := g.session
	if err := x.worker.lists.Acquire(g.ctx, 1); err != nil {
		return err
	}
	release := sync.OnceFunc(func() { x.worker.lists.Release(1) })
	defer release()
	x.worker.metrics.lists.Inc()
	l := &lister{generation: g}
	var err error
	if l.definition, err = x.remote.Definition(g.ctx); err != nil {
		return err
	}
	// The record names the generation before it has a document, or the sweeper would take it for an abandoned one.
	x.mu.Lock()
	x.active = g
	x.mu.Unlock()
	if err := g.persist(func() error { _, err := x.publish(); return err }); err != nil {
		return err
	}
	page, err := l.next("")
	if err != nil {
		return err
	} else if page.ResourceVersion == "" {
		return errors.New("its list has no resourceVersion to watch from")
	}
	x.mu.Lock()
	if g.position = page.ResourceVersion; !errors.Is(x.problem, errRejected) { // the member answers again
		x.problem = errListing
	}
	x.mu.Unlock()

	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { g.cancel(g.keepWatching()) })
	for err == nil && page.Continue != "" {
		page, err = l.next(page.Continue)
	}
	if release(); err == nil {
		err = l.commit()
	}
	if err != nil {
		g.cancel(err)
	}
	return err
}

// next writes one page. To write an object twice does no harm.
func (l *lister) next(token string) (ingest.Page, error) {
	x := l.session
	retry := newRetry(l.ctx, maxRetryDelay, "Asking for a page again")
	for attempt := 1; ; attempt++ {
		limit, before := firstPage, l.read
		if l.read > 0 {
			limit = ingest.PageLimit(l.read, l.bytes)
		}
		page, err := l.page(url.Values{"limit": {strconv.Itoa(limit)}, "continue": {token}}, l.add)
		if err == nil {
			if l.Source == nil {
				l.describe(l.shapeOf(l.definition, page.Columns))
			}
			x.mu.Lock()
			defer x.mu.Unlock()
			l.objects += int64(l.read - before)
			return page, nil
		}
		// A first page that is asked for again is of a later moment, and might lack an object that has been written.
		if token == "" || attempt == pageAttempts || !retry.pause(err) {
			return page, err
		}
		// The member has compacted the list's moment away. The rest may come from a later one: the watch has the changes.
		if status := (*apierrors.StatusError)(nil); errors.As(err, &status) && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
			token = status.ErrStatus.Continue
			x.update(func() { l.uncounted = true })
		}
	}
}

func (l *lister) add(columns []metav1.TableColumnDefinition, object, cells []byte) error {
	if l.Source == nil {
		l.describe(l.shapeOf(l.definition, columns))
	}
	if err := l.checkColumns(columns); err != nil {
		return err
	}
	_, err := l.write(l.ctx, watch.Added, object, cells)
	l.read, l.bytes = l.read+1, l.bytes+len(object)+1
	return err
}

// commit makes the generation the one that counts, once all of its list can be found.
func (l *lister) commit() error {
	if _, err := l.settle(l.ctx); err != nil {
		return err
	}
	if err := l.persist(l.refresh); err != nil {
		return err
	}
	l.session.update(func() { l.complete = true })
	klog.FromContext(l.ctx).V(1).Info("Listed", "objects", l.read, "took", time.Since(l.began))
	return nil
}

func (g *generation) page(query url.Values, each ingest.EachObject) (ingest.Page, error) {
	ctx, cancel := context.WithTimeout(g.ctx, pageTimeout)
	defer cancel()
	resp, err := g.session.remote.Request(ctx, query)
	if err != nil {
		return ingest.Page{}, err
	}
	defer resp.Body.Close()
	return ingest.ReadPage(resp.Body, each)
}

func (g *generation) shapeOf(d ingest.Definition, columns []metav1.TableColumnDefinition) opensearch.Shape {
	return opensearch.Shape{Kind: g.session.remote.Resource.Kind, Columns: columns, DatePaths: d.DatePaths, SelectableFields: d.SelectableFields}
}

func (g *generation) checkColumns(columns []metav1.TableColumnDefinition) error {
	if len(columns) > 0 && !g.Source.Layout.HasColumns(columns) {
		return errRedefined
	}
	return nil
}
