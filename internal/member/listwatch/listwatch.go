// Package listwatch follows one resource of one member: a paged list, and then a watch for as long as that can be
// believed. The cache, the index worker and the pod plugins all use it. It reads with the member's reader, and keeps
// no objects.
//
// It is not client-go's reflector, which may start from an old list, holds a whole list in memory, cannot read
// Tables, and does not tell when it has fallen behind.
package listwatch

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// MaxRetryDelay is the longest between two attempts, unless the member asks for more.
const MaxRetryDelay = 15 * time.Second

// AcceptTable asks a member for a Table, or for plain JSON if it has none.
const AcceptTable = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"

// Remote is one resource of one member, in one namespace or in all.
type Remote struct {
	Member        *member.Member
	Resource      *discovery.Resource
	Namespace     string
	LabelSelector string
	// Plain reads bare objects. Otherwise each comes with its cells, in a Table.
	Plain bool
}

func (r Remote) request(ctx context.Context, query url.Values) (*http.Response, error) {
	if r.LabelSelector != "" {
		query.Set("labelSelector", r.LabelSelector)
	}
	query.Set("includeObject", cmp.Or(query.Get("includeObject"), "Object"))
	req := member.NewRequest(ctx, http.MethodGet, r.Resource.Path(r.Namespace), query, nil)
	if !r.Plain {
		req.Header.Set("Accept", AcceptTable)
	}
	return r.Member.Read(req)
}

// Handler is told what a Follower reads. The text of an object is valid only during the call. An error leads to a
// new list, unless it is a Resumable from Change.
type Handler interface {
	// BeginList comes before a list's first request.
	BeginList() error
	// Add is called for each object of the list, and again for those of a page that is asked for twice.
	Add(object, cells []byte) error
	// EndPage follows each page. exact is false once pages have come from different moments.
	EndPage(objects int, exact bool) error
	// Commit follows the last page, with the version that the watch starts from.
	Commit(version string) error

	// Opened says that the member has accepted a watch, and that there is no reason to doubt it.
	Opened()
	// Change is called for each event, bookmarks included.
	Change(Event) error
	// Interrupted says that no watch is open, and why: nil if one has run its time. stale is false while the next
	// attempt is likely to succeed at once, as after a gateway has cut the connection.
	Interrupted(err error, stale bool)
}

// Cursor is how far a Follower has come. The zero value needs a list.
type Cursor struct {
	// Version is the member's version to watch from.
	Version string
	// Shape is that of the latest list. It is set before the list's first Add or EndPage.
	Shape Shape
	// Outages is the member's count at the list. Any outage might hide a restore from a backup, after which a
	// watch would resume without complaint and miss the difference.
	Outages int
	// Suspect is set after a watch that ended early. The member is then checked before the next one.
	Suspect bool
}

// Follower keeps a Handler in step with a Remote. While it runs, only the Handler's methods may read its Shape, and
// nobody the rest of its Cursor.
type Follower struct {
	Remote
	Cursor
	Handler Handler
	// PageSize is for the first page, and 500 if it is 0. Later pages suit the size of the objects that were read.
	PageSize int
	// Lists and Pages, if set, bound how many lists are under way, and how many pages are being decoded.
	Lists, Pages *semaphore.Weighted
	// Unordered is for a Handler to which the order of an object's states does not matter. It is told of the watch
	// while the list is still being read, from another goroutine. Other Handlers hear of the watch after Commit.
	Unordered bool

	// fruitless counts the watches in a row that were cut at once and brought nothing.
	fruitless int
	freshness freshness
	// listed is when the latest list began.
	listed time.Time
}

// Succeed takes over what an earlier Follower of the same Remote has learnt of its watches.
func (f *Follower) Succeed(earlier *Follower) {
	f.freshness, f.listed = earlier.freshness, earlier.listed
}

// Run follows until ctx ends, with a new list whenever one is needed.
func (f *Follower) Run(ctx context.Context) {
	retry := member.NewRetry(ctx, MaxRetryDelay, "Listing again")
	for f.Member.WaitReady(ctx) {
		began := time.Now()
		err := f.Follow(ctx)
		if ctx.Err() != nil {
			return
		}
		f.Handler.Interrupted(err, true)
		if f.Version != "" && time.Since(began) > MaxRetryDelay || !f.Member.Health().Ready() { // then the member's probe does the waiting
			retry.Reset()
		}
		f.Version = ""
		if !retry.Pause(err) {
			return
		}
	}
}

// Follow lists, unless the Cursor has a version, and watches. It returns why only a new list can be believed.
func (f *Follower) Follow(ctx context.Context) error {
	if f.Version != "" {
		return f.keepWatching(ctx, f.Version, &backlog{})
	}
	if !f.awaitSteady(ctx) {
		return cmp.Or(context.Cause(ctx), errOutage)
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	events := &backlog{holding: !f.Unordered, listing: true}
	var watchErr error
	// The watch starts after the first page, because a member forgets its changes sooner than a long list takes.
	err := f.list(ctx, events, func(version string) {
		watching.Go(func() {
			watchErr = f.keepWatching(ctx, version, events)
			if f.Unordered { // otherwise the list is still worth having, and is served as stale
				cancel(watchErr)
				f.Handler.Interrupted(watchErr, true) // a Commit may be under way
			}
		})
	})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	watching.Wait()
	return watchErr
}

// awaitSteady holds back the next list of a member that keeps failing, which a list from every replica each time that
// it returned would keep down. It reports false if ctx ends first.
func (f *Follower) awaitSteady(ctx context.Context) bool {
	const freeFlaps, maxHold, maxDelay = 2, 16 * time.Second, 2 * time.Minute
	spread := 0.5 + rand.Float64()/2
	for f.Member.WaitReady(ctx) {
		health := f.Member.Health()
		if health.Flaps <= freeFlaps || f.listed.IsZero() || time.Since(f.listed) > maxDelay {
			return true
		}
		hold := min(time.Second<<min(health.Flaps-freeFlaps, 8), maxHold)
		left := time.Duration(float64(hold)*spread) - time.Since(health.ReadySince)
		if left <= 0 {
			return true
		}
		member.Pause(ctx, left, nil)
		if ctx.Err() != nil {
			break
		}
	}
	return false
}
