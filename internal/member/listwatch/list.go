package listwatch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

const (
	// A page has at most maxPage objects, and fewer if they are large: kube-apiserver gives a page a minute.
	maxPage     = 500
	pageBytes   = 8 << 20
	pageTimeout = 2 * time.Minute
	// pageAttempts is how often one page is asked for. A member gives up on a reply that is read slowly.
	pageAttempts = 3
)

// lister reads one list, and holds one object at a time.
type lister struct {
	*Follower
	events *backlog
	// described is set once the Shape has the list's columns.
	described bool
	// inexact is set once the member has forgotten the list's moment, and the rest comes from a later one.
	inexact bool
	// objects and bytes count what has been read, twice where a page was asked for twice.
	objects, bytes int
	// refusal is the Handler's error, which no second attempt would mend.
	refusal error
}

// list hands a whole list to the Handler, and calls startWatch with its version as soon as that is known.
func (f *Follower) list(ctx context.Context, events *backlog, startWatch func(version string)) (err error) {
	defer f.Member.BeginList()()
	release, err := acquire(ctx, f.Lists)
	if err != nil {
		return err
	}
	defer release()
	defer func() {
		// A member that sheds load gets few lists a second, however many streams want one.
		if apierrors.IsTooManyRequests(err) {
			member.Pause(ctx, time.Second, nil)
		}
	}()
	f.listed = time.Now()
	f.Cursor = Cursor{Outages: f.Member.Health().Outages}
	f.Shape, err = f.definition(ctx)
	if err != nil {
		return err
	}
	if err := f.Handler.BeginList(); err != nil {
		return err
	}
	l := &lister{Follower: f, events: events}
	page, err := l.next(ctx, "")
	version := page.ResourceVersion
	if err != nil {
		return err
	} else if version == "" {
		return errors.New("its list has no resourceVersion to watch from")
	}
	if err := f.deliver(events, Event{Type: watch.Bookmark, Version: version}); err != nil {
		return err
	}
	f.freshness.confirmed = f.listed
	if listed := f.listed; f.freshness.doubted { // the list will be current for a moment only
		_ = events.do(statusKey, func() error { f.Handler.Interrupted(&Stall{Since: listed}, true); return nil })
	}
	startWatch(version)
	for page.Continue != "" {
		if page, err = l.next(ctx, page.Continue); err != nil {
			return err
		}
	}
	release()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := f.Handler.Commit(version); err != nil {
		return err
	}
	return events.release(page.ResourceVersion, l.objects)
}

// next reads the page that a continue token leads to.
func (l *lister) next(ctx context.Context, token string) (Page, error) {
	retry := member.NewRetry(ctx, MaxRetryDelay, "Asking for a page again")
	for attempt, first := 1, l.objects; ; attempt++ {
		before := l.objects
		page, err := l.page(ctx, l.Remote, url.Values{"limit": {strconv.Itoa(cmp.Or(l.PageSize, maxPage))}, "continue": {token}}, l.add)
		if err == nil {
			return page, cmp.Or(l.describe(page.Columns), l.Handler.EndPage(l.objects-before, !l.inexact))
		}
		// A first page that is asked for again is of a later moment, and might lack an object that has been added.
		if token == "" || l.refusal != nil || attempt == pageAttempts || !retry.Pause(err) {
			return page, err
		}
		// The member has compacted the list's moment away, and offers the rest from a later one. That is as good,
		// since the watch has every change from the first page on.
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
			if l.objects > first && !l.Unordered { // the Handler has part of this page, which may be outdated by now
				return page, err
			}
			token, l.inexact = status.ErrStatus.Continue, true
		}
	}
}

func (l *lister) add(columns []metav1.TableColumnDefinition, object, cells []byte) error {
	l.refusal = l.describe(columns)
	if l.refusal == nil {
		l.refusal = l.Handler.Add(object, cells)
	}
	if l.inexact {
		l.events.noteListed(rawjson.View(object))
	}
	l.Member.NoteListed()
	l.objects, l.bytes = l.objects+1, l.bytes+len(object)+1
	l.PageSize = min(max(pageBytes/(l.bytes/l.objects), 1), maxPage)
	return l.refusal
}

func (l *lister) describe(columns []metav1.TableColumnDefinition) error {
	if !l.described {
		l.Shape.Columns, l.described = columns, true
	}
	return l.Shape.checkColumns(columns)
}

func (f *Follower) page(ctx context.Context, from Remote, query url.Values, each EachObject) (Page, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	resp, err := from.request(ctx, query)
	if err != nil {
		return Page{}, err
	}
	defer resp.Body.Close()
	body := &decodingSlot{ctx: ctx, body: resp.Body, slots: f.Pages, release: func() {}}
	defer func() { body.release() }()
	// The decoder reads an object or so at a time, and each read costs a turn for a slot and a window update to the member.
	return ReadPage(bufio.NewReaderSize(body, 64<<10), each)
}

// decodingSlot holds a slot from the end of one Read to the start of the next. So a page has one while it is being
// decoded, and none while it waits for the network, where a slow member would keep the others waiting.
type decodingSlot struct {
	ctx     context.Context
	body    io.Reader
	slots   *semaphore.Weighted
	release func()
}

func (s *decodingSlot) Read(p []byte) (int, error) {
	s.release()
	n, err := s.body.Read(p)
	release, acquireErr := acquire(s.ctx, s.slots)
	if acquireErr != nil {
		return 0, acquireErr
	}
	s.release = release
	return n, err
}

// acquire takes one of the slots, if there are any to take. release may be called twice.
func acquire(ctx context.Context, slots *semaphore.Weighted) (release func(), err error) {
	if slots == nil {
		return func() {}, nil
	}
	return sync.OnceFunc(func() { slots.Release(1) }), slots.Acquire(ctx, 1)
}
