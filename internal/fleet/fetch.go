package fleet

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/listwatch"
)

const (
	acceptMetadata = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io,application/json"
	// A personal fleet's first page has firstPage objects, and later ones about pageBytes of them.
	firstPage, pageBytes = 1000, 16 << 20
	// maxSheddings is how often a page is asked for again after a 429, as kubectl would.
	maxSheddings = 10
)

// request returns the read as a list in one member or, with a query that says so, as a watch.
func (r Read) request(ctx context.Context, m *member.Member, query url.Values) *http.Request {
	filter, include := r.Selection.In(m.Name), metav1.IncludeObject
	if r.MetadataOnly && !query.Has("watch") {
		include = metav1.IncludeMetadata
	}
	maps.Copy(query, url.Values{"labelSelector": {filter.LabelSelector()}, "fieldSelector": {filter.FieldSelector()}, "includeObject": {string(include)}})
	req := member.NewRequest(ctx, http.MethodGet, r.Resource.Path(r.Namespace), query, nil)
	if r.Cells {
		req.Header.Set("Accept", listwatch.AcceptTable)
	} else if include == metav1.IncludeMetadata {
		req.Header.Set("Accept", acceptMetadata)
	}
	return req
}

// fetch is one member's list, as the member itself answers it.
type fetch struct {
	*Caller
	state   *MemberState
	entries []*cache.Entry
	// taken is the memory of all members' entries, which a personal fleet limits.
	taken *atomic.Int64
	// objects and bytes count what has been read.
	objects, bytes int
}

// run sets the state's verdict, and returns the error behind it.
func (f *fetch) run(ctx context.Context, read Read) error {
	m := f.state.Member
	var cancel func()
	if f.IsPersonal() {
		ctx, cancel = f.fleet.whileProgressing(ctx, m)
	} else {
		ctx, cancel = context.WithTimeout(ctx, liveTimeout)
	}
	defer cancel()
	err := f.readAll(ctx, read)
	if f.state.Verdict = verdictOf(err); read.mayConfine(f.state) {
		err = f.readConfined(ctx, read, err)
	}
	if err != nil {
		err, f.entries = cmp.Or(context.Cause(ctx), err), nil
		if problem := m.Health().Problem; problem != nil && !apierrors.IsForbidden(err) {
			err = problem
		}
	}
	f.state.Synced, f.state.Verdict = true, verdictOf(err)
	return err
}

// readConfined reads the member's own namespaces, and returns the refusal if all are refused too.
func (f *fetch) readConfined(ctx context.Context, read Read, refusal error) error {
	var allowed []string
	f.entries = nil
	for _, read.Namespace = range f.state.Member.Spec().Namespaces {
		before := len(f.entries)
		switch err := f.readAll(ctx, read); verdictOf(err).Answer {
		case access.Allowed:
			allowed = append(allowed, read.Namespace)
		case access.Refused:
			f.entries = f.entries[:before]
		default:
			return err
		}
	}
	if len(allowed) == 0 {
		return refusal
	}
	f.state.Only, f.state.confined = allowed, true
	return nil
}

func (f *fetch) readAll(ctx context.Context, read Read) error {
	m, query := f.state.Member, url.Values{}
	if f.IsPersonal() {
		query.Set("limit", strconv.Itoa(firstPage))
	}
	for sheddings := 0; ; {
		page, err := f.readPage(read, read.request(ctx, m, query))
		switch {
		case apierrors.IsTooManyRequests(err) && f.IsPersonal() && sheddings < maxSheddings && member.Pause(ctx, time.Second, err):
			sheddings++
		case err != nil || page.Continue == "":
			return err
		default:
			query.Set("continue", page.Continue)
			query.Set("limit", strconv.Itoa(max(pageBytes/max(f.bytes/max(f.objects, 1), 1<<10), 1)))
		}
	}
}

func (f *fetch) readPage(read Read, req *http.Request) (listwatch.Page, error) {
	m, send := f.state.Member, f.Identity.Send
	if f.IsPersonal() && m.Health().Ready() { // the credentials are the same, and this connection is open
		send = (*member.Member).Read
	}
	resp, err := member.OnlySuccess(send(m, req)) //nolint:bodyclose // closed below, or by OnlySuccess
	if err != nil {
		return listwatch.Page{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	describe := func(columns []metav1.TableColumnDefinition) *cache.Source {
		if f.state.fetched == nil {
			f.state.fetched = LiveSource(m, read.Resource, columns)
			f.state.fetched.ForPrinting = read.ForPrinting
		}
		return f.state.fetched
	}
	page, err := listwatch.ReadPage(resp.Body, func(columns []metav1.TableColumnDefinition, object, cells []byte) error {
		return f.add(read, describe(columns), object, cells)
	})
	if err == nil {
		describe(page.Columns)
	}
	return page, err
}

func (f *fetch) add(read Read, source *cache.Source, object, cells []byte) (err error) {
	f.objects, f.bytes = f.objects+1, f.bytes+len(object)
	f.state.Member.NoteListed()
	var e *cache.Entry
	if read.Resource.Can("watch") && !read.ForPrinting { // it will be kept, and is worth compressing
		e, err = f.fleet.cache.Collection(read.Resource.GVR).NewEntry(source, object, cells)
	} else {
		e, err = source.LiveEntry(object, cells)
	}
	if err != nil || len(f.state.Only) > 0 && !slices.Contains(f.state.Only, e.Namespace()) {
		return err
	}
	f.entries = append(f.entries, e)
	if limits := f.fleet.options.Ingester; f.IsPersonal() && f.taken.Add(e.Size()) > limits.OnDemandBytes {
		for _, e := range f.entries {
			f.taken.Add(-e.Size())
		}
		return limits.NoRoom()
	}
	return nil
}
