package fleet

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

// ErrNoHistory says that the server does not record.
var ErrNoHistory = errors.New("this server keeps no history: start fleetlens local or serve with --history-dir, or set history.enabled in the chart")

// Record is the history of some of a scope's members, for one caller. The past obeys today's rights: of each member, it
// gives only the history of what that member lets the caller list now.
type Record struct {
	*history.Coverage
	caller *Caller
}

// Record opens the history of some members, once it has what happened up to a time or has been given a moment for that.
func (c *Caller) Record(ctx context.Context, members []*member.Member, until time.Time) (*Record, error) {
	return c.record(ctx, members, until, schema.GroupVersionResource{})
}

func (c *Caller) record(ctx context.Context, members []*member.Member, until time.Time, only schema.GroupVersionResource) (*Record, error) {
	recorder := c.fleet.options.Ingester.History
	if recorder == nil {
		return nil, ErrNoHistory
	}
	var all, ready []uint64
	for _, m := range members {
		if all = append(all, m.ID); m.Health().Ready() {
			ready = append(ready, m.ID)
		}
	}
	// Another cluster may have taken the place of one that was away. Its word gives no right to the old one's history.
	unknown := recorder.Sync(ctx, until, ready)
	all = slices.DeleteFunc(all, func(id uint64) bool { return slices.Contains(unknown, id) })
	coverage, err := recorder.Coverage(ctx, all, only)
	return &Record{coverage, c}, unreadable(ctx, err)
}

func unreadable(ctx context.Context, err error) error {
	if err == nil || errors.As(err, new(apierrors.APIStatus)) || ctx.Err() != nil {
		return err
	}
	return Errorf(http.StatusServiceUnavailable, "the history cannot be read: %v", err)
}

// Right is whether the caller may list a stream's objects in a namespace, or in all for "".
type Right struct {
	Stream    *history.Stream
	Namespace string
	// Name is set if only the objects of that name are asked for.
	Name string
	access.Verdict
	// Only is set if a context that is refused all namespaces may list in these of its own.
	Only []string

	isChecked bool
}

// reviewsAtOnce bounds the access reviews that one request waits for.
const reviewsAtOnce = 64

// Check asks the members for the verdicts of some rights.
func (r *Record) Check(ctx context.Context, rights []Right) {
	var asking errgroup.Group
	asking.SetLimit(reviewsAtOnce)
	for i := range rights {
		right, c := &rights[i], r.caller
		m, resource := c.Member(right.Stream.Cluster), right.Stream.Resource
		q := access.Question{Verb: "list", Group: resource.Group, Resource: resource.Resource, Namespace: right.Namespace, Name: right.Name}
		if right.Name != "" {
			q.FieldSelector = fields.OneTermEqualSelector(cache.FieldName, right.Name).String()
		}
		right.isChecked = true
		if verdict, isKnown := c.fleet.reviewer.Recall(m, c.Identity, q); isKnown && verdict.Answer == access.Allowed {
			right.Verdict = verdict
			continue
		}
		asking.Go(func() error {
			own := c.CatalogOf(m).Lookup(resource)
			right.Verdict, right.Only = c.mayList(ctx, m, q, own != nil && own.Namespaced)
			return nil
		})
	}
	_ = asking.Wait()
}

// mayList asks a member a question. If it refuses all namespaces to a context that has its own, it is asked about those.
func (c *Caller) mayList(ctx context.Context, m *member.Member, q access.Question, isNamespaced bool) (verdict access.Verdict, only []string) {
	if verdict = c.fleet.reviewer.Ask(ctx, m, c.Identity, q); verdict.Answer != access.Refused || q.Namespace != "" || !isNamespaced {
		return verdict, nil
	}
	namespaces := m.Spec().Namespaces
	verdicts := make([]access.Verdict, len(namespaces))
	var asking sync.WaitGroup
	for i, namespace := range namespaces {
		q := q
		q.Namespace = namespace
		asking.Go(func() { verdicts[i] = c.fleet.reviewer.Ask(ctx, m, c.Identity, q) })
	}
	asking.Wait()
	for i, own := range verdicts {
		if own.Answer == access.Allowed {
			verdict, only = own, append(only, namespaces[i])
		}
	}
	return verdict, only
}

// Changes searches the objects of the rights that Check has found to hold. It ignores the search's own parts.
func (r *Record) Changes(ctx context.Context, rights []Right, s history.Search) (*history.Found, error) {
	found, err := r.caller.fleet.options.Ingester.History.Changes(ctx, within(rights, s))
	return found, unreadable(ctx, err)
}

// Marks is Changes for counting them.
func (r *Record) Marks(ctx context.Context, rights []Right, s history.Search) ([]history.Mark, error) {
	marks, err := r.caller.fleet.options.Ingester.History.Marks(ctx, within(rights, s))
	return marks, unreadable(ctx, err)
}

// within returns a search of only what the members have allowed.
func within(rights []Right, s history.Search) history.Search {
	s.Parts = nil
	places := map[[2]string]int{}
	for _, right := range rights {
		if !right.isChecked || right.Answer != access.Allowed {
			continue
		}
		namespaces := right.Only
		if namespaces == nil {
			namespaces = []string{right.Namespace}
		}
		for _, namespace := range namespaces {
			at, isKnown := places[[2]string{namespace, right.Name}]
			if !isKnown {
				at, s.Parts = len(s.Parts), append(s.Parts, history.Part{Namespace: namespace, Name: right.Name})
				places[[2]string{namespace, right.Name}] = at
			}
			s.Parts[at].Streams = append(s.Parts[at].Streams, right.Stream)
		}
	}
	return s
}

// WhyUnrecorded says why a member's resource is not being recorded.
func (c *Caller) WhyUnrecorded(m *member.Member, resource schema.GroupResource) string {
	versions := c.CatalogOf(m).Versions(resource)
	switch {
	case !history.Records(resource):
		return "they are only heartbeats, which are not recorded"
	case slices.ContainsFunc(versions, func(own *discovery.Resource) bool { return len(c.fleet.ingester.Indexed(m, own)) > 0 }):
		return "they are kept in OpenSearch, and what is there is not recorded"
	case slices.ContainsFunc(c.fleet.ingester.Report(m).Streams, func(s ingest.Stream) bool { return s.Resource.GVR.GroupResource() == resource && !s.OnDemand }):
		return "their record had not begun"
	}
	return "only what is cached for good is recorded"
}

// Clock writes a time as messages about the history do.
func Clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// ClockUp is Clock for a time from which something is recorded, which must be so at the time that is written too.
func ClockUp(t time.Time) string { return Clock(t.Add(time.Second - 1)) }
