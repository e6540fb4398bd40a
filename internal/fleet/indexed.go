package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/listwatch"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// maxIndexedWatch is how long a watch of an indexed object outlasts a change of the caller's rights in its member.
const maxIndexedWatch = 5 * time.Minute

// indexed is the store of a kind that is kept in OpenSearch, which only queries read. It has no lists or watches, but
// kubectl delete, wait and rollout status use both to follow one name@cluster. Its member answers those, as the caller.
type indexed struct{ live }

func (c indexed) refusal(read Read) error {
	rest := ""
	if cached := c.Placement(read).Cached; len(cached) > 0 {
		rest = fmt.Sprintf("; those of %s are cached: pick them by the label %s", Some(cached), fleetv1alpha1.ClusterKey)
	}
	return Errorf(http.StatusMethodNotAllowed,
		"%s are kept in OpenSearch, so the fleet cannot list or watch them: use a query, as in \"fleetlens search -k %[1]s\", or a cluster's own context%s",
		read.Resource, rest)
}

// isOneObject reports whether a read can match only one object of one member.
func (r Read) isOneObject() bool {
	_, byName := r.Selection.Common.Exactly(cache.FieldName)
	return byName && r.Selection.Pinned != "" && (r.Namespace != "" || !r.Resource.Namespaced)
}

// holders does not look for an owner in the index, which lags too far to route by. Members are asked for a Namespace
// instead, because kubectl gets that by its bare name after any 404.
func (c indexed) holders(ctx context.Context, s check) ([]*member.Member, []MemberState, error) {
	if IsNamespaces(s.Resource) {
		return c.live.holders(ctx, s)
	}
	return nil, nil, Errorf(http.StatusBadRequest,
		"%s are kept in OpenSearch, so a name needs its cluster: write %s@CLUSTER, which \"fleetlens search -k %[1]s -o name\" shows", s.Resource, s.name)
}

// list gives the object's own version as the list's, which is all that a watch can resume from.
func (c indexed) list(ctx context.Context, read Read, version int64) (*Listing, error) {
	if !read.isOneObject() {
		return nil, c.refusal(read)
	} else if version != 0 {
		return nil, Errorf(http.StatusBadRequest, "%s are kept in OpenSearch, so the fleet has no versions of them to page through or go back to", read.Resource)
	}
	l, err := c.live.list(ctx, read, 0)
	if err == nil && len(l.entries) > 0 {
		l.snapshot.Version = l.VersionOf(l.entries[0])
	}
	return l, err
}

// watch opens the member's watch before it lists, so that nothing falls between them.
func (c indexed) watch(ctx context.Context, read Read, after int64) (*Watch, error) {
	if !read.isOneObject() {
		return nil, c.refusal(read)
	}
	m := c.Member(read.Selection.Pinned)
	ctx, cancel := c.WhileInScope(ctx, m, false)
	watching, stop := context.WithTimeout(ctx, maxIndexedWatch)
	context.AfterFunc(ctx, stop)
	resp, err := member.OnlySuccess(c.Send(m, read.request(watching, m, url.Values{"watch": {"true"}}))) //nolint:bodyclose // the relay closes it, or OnlySuccess
	if err != nil {
		cancel()
		return nil, err
	}
	w := &relay{changes: make(chan Change), cancel: cancel}
	context.AfterFunc(watching, func() { _ = resp.Body.Close() })
	l, err := c.list(ctx, read, 0)
	if err == nil && l.States[0].fetched == nil {
		err = RetryLater("cluster %s has just stopped serving %s", m.Name, read.Resource)
	}
	if err == nil && after != 0 && after != l.Version() {
		err = Errorf(http.StatusGone, "too old resource version: %s have no history in the fleet: list again", read.Resource)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	l.snapshot.Version = cmp.Or(l.Version(), c.Version())
	go w.run(watching, resp.Body, l)
	return &Watch{l, w}, nil
}

// relay passes on the events of a member's own watch.
type relay struct {
	changes chan Change
	cancel  context.CancelFunc
	// err is why changes was closed.
	err error
}

func (w *relay) run(ctx context.Context, body io.Reader, l *Listing) {
	defer close(w.changes)
	source := l.States[0].fetched
	w.err = listwatch.ReadEvents(body, func(event listwatch.Event) error {
		if len(l.entries) > 0 && !resourceversion.Newer(event.Version, l.entries[0].MemberVersion()) {
			return nil
		}
		e, err := source.LiveEntry(rawjson.Bytes(event.Object), rawjson.Bytes(event.Cells))
		if err != nil {
			return Errorf(http.StatusBadGateway, "cluster %s sent an event that cannot be read: %v", source.Cluster, err)
		}
		select {
		case w.changes <- Change{event.Type, e, l.VersionOf(e)}:
			return nil
		case <-ctx.Done():
			return io.EOF
		}
	})
	if errors.Is(w.err, listwatch.ErrCut) {
		w.err = io.EOF
	}
}

func (w *relay) Next(ctx context.Context, tick <-chan time.Time) ([]Change, int64, error) {
	select {
	case change, open := <-w.changes:
		if !open {
			return nil, 0, w.err
		}
		return []Change{change}, 0, nil
	case <-tick:
		return nil, 0, nil
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
}

func (w *relay) Close() { w.cancel() }
