package ingest

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
)

const (
	// A page has at most maxPage objects, and fewer if they are large: kube-apiserver gives a page a minute.
	maxPage     = 500
	pageBytes   = 8 << 20
	pageTimeout = 2 * time.Minute
)

// PageLimit returns how many objects to ask for in a page, given the number and the bytes of those read so far.
func PageLimit(objects, bytes int) int { return min(max(pageBytes/(bytes/objects), 1), maxPage) }

// list reads all of the member's objects aside, and then hands them to the cache at once.
func (s *stream) list() error {
	m := s.feed.member
	if err := s.feed.lists.take(s.ctx); err != nil {
		return err
	}
	defer s.feed.lists.release()
	defer s.staged.Store(0)
	outages := m.Health().Outages
	definition, err := s.remote().Definition(s.ctx)
	if err != nil {
		return err
	}
	s.collection.BeginList(m.ID)
	s.position.beginList()

	var source *cache.Source
	var entries []*cache.Entry
	read := 0
	add := func(columns []metav1.TableColumnDefinition, object, cells []byte) error {
		if source == nil || len(columns) > 0 && !source.Layout.HasColumns(columns) {
			source = s.describe(definition, columns)
		}
		e, err := s.collection.NewEntry(source, object, cells)
		if err == nil {
			entries = append(entries, e)
			s.staged.Add(e.Size())
			read += len(object)
			s.pageLimit = PageLimit(len(entries), read)
		}
		return err
	}
	var page Page
	for first := true; first || page.Continue != ""; first = false {
		if page, err = s.page(url.Values{"limit": {strconv.Itoa(cmp.Or(s.pageLimit, maxPage))}, "continue": {page.Continue}}, add); err != nil {
			return err
		}
		if err := s.fits(); err != nil {
			return err
		}
	}
	if page.ResourceVersion == "" {
		return errors.New("its list has no resourceVersion to watch from")
	}
	if source == nil {
		source = s.describe(definition, page.Columns)
	}
	s.progress = progress{version: page.ResourceVersion, outages: outages}
	s.commit(source, entries)
	return nil
}

func (s *stream) page(query url.Values, each EachObject) (Page, error) {
	ctx, cancel := context.WithTimeout(s.ctx, pageTimeout)
	defer cancel()
	resp, err := s.remote().Request(ctx, query)
	if err != nil {
		return Page{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	// The slot is taken only now, so that a member that does not answer holds none.
	pages := s.feed.ingester.pages
	if err := pages.take(ctx); err != nil {
		return Page{}, err
	}
	defer pages.release()
	return ReadPage(resp.Body, each)
}

// commit stores a list. A cluster-wide one takes over from the narrower streams, and leaves alone the namespaces
// in which those had already seen more, so that nothing goes back in time.
func (s *stream) commit(source *cache.Source, entries []*cache.Entry) {
	var narrower []*stream
	if s.namespace == "" {
		s.ahead = map[string]string{}
		for _, other := range s.feed.streamsOf(s.resource.GVR) {
			if other == s {
				continue
			}
			other.stop()
			other.retired.Store(true)
			narrower = append(narrower, other)
			if other.outages == s.outages && resourceversion.Newer(other.version, s.version) {
				s.ahead[other.namespace] = other.version
			}
		}
	}
	s.collection.Replace(source.Cluster, func(namespace string) bool {
		return (s.namespace == "" || namespace == s.namespace) && s.ahead[namespace] == ""
	}, entries)
	s.setCurrent(source)
	s.feed.swap(s.resource.GVR, narrower, nil)
}

// checkContinuity makes the stream list again if the member's versions have gone back, or the resource has been
// redefined. Both show only as a watch that ends early.
func (s *stream) checkContinuity() error {
	definition, err := s.remote().Definition(s.ctx)
	if err != nil {
		return err
	}
	page, err := s.page(url.Values{"limit": {"1"}}, func([]metav1.TableColumnDefinition, []byte, []byte) error { return nil })
	if err != nil {
		return err
	}
	if resourceversion.Newer(s.version, page.ResourceVersion) || s.describe(definition, page.Columns) != s.status.Load().source {
		s.version = ""
	}
	return nil
}
