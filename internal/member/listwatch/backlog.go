package listwatch

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/object/resourceversion"
)

// statusKey is the backlog's key for whether the watch is open. No object has it.
const statusKey = "status"

// backlog holds back the Handler's calls for a watch while its list is still being read. It keeps only the last
// call about each object. The zero value holds nothing back.
type backlog struct {
	mu      sync.Mutex
	holding bool
	calls   map[string]heldCall
	count   int
	// listing is set until the list has ended, and released is when it did.
	listing  bool
	released time.Time
	// total counts the member's objects, by the list and the events since.
	total int

	// listed has, by namespace and name, the versions of objects that came from a later moment than the watch
	// started at. Events up to those versions would take the objects back in time. The last of them is at listedAt.
	listed   map[string]string
	listedAt string
}

type heldCall struct {
	place int
	call  func() error
}

// do makes a call, or holds it in place of the last one under that key.
func (b *backlog) do(key string, call func() error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.holding {
		return call()
	}
	if b.calls == nil {
		b.calls = map[string]heldCall{}
	}
	b.count++
	b.calls[key] = heldCall{b.count, call}
	return nil
}

// change is do for an event. One that the list has overtaken becomes a bookmark.
func (b *backlog) change(e Event, call func(Event) error) error {
	b.mu.Lock()
	key := ""
	switch e.Type {
	case watch.Added:
		b.total++
	case watch.Deleted:
		b.total--
	}
	if b.holding {
		e.Object, e.Cells = strings.Clone(e.Object), strings.Clone(e.Cells)
		key = nameOf(e.Object) + "/" + gjson.Get(e.Object, "metadata.uid").Str
	}
	b.mu.Unlock()
	return b.do(key, func() error {
		if b.listed != nil && resourceversion.Newer(e.Version, b.listedAt) {
			b.listed = nil
		} else if b.listed != nil && b.listed[nameOf(e.Object)] != "" && !resourceversion.Newer(e.Version, b.listed[nameOf(e.Object)]) {
			e = Event{Type: watch.Bookmark, Version: e.Version}
		}
		return call(e)
	})
}

func nameOf(object string) string {
	return gjson.Get(object, "metadata.namespace").Str + "/" + gjson.Get(object, "metadata.name").Str
}

// noteListed is for an object that the list has from a later moment than its first page.
func (b *backlog) noteListed(object string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.holding {
		if b.listed == nil {
			b.listed = map[string]string{}
		}
		b.listed[nameOf(object)] = strings.Clone(gjson.Get(object, "metadata.resourceVersion").Str)
	}
}

// release makes the held calls in their order, and holds no more. version is that of the list's last page.
func (b *backlog) release(version string, objects int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listedAt, b.total = version, b.total+objects
	for _, held := range slices.SortedFunc(maps.Values(b.calls), func(a, b heldCall) int { return a.place - b.place }) {
		if err := held.call(); err != nil {
			return err
		}
	}
	b.holding, b.calls, b.listing, b.released = false, nil, false, time.Now()
	return nil
}

// listAge returns how long ago the list ended, which is 0 while it is being read.
func (b *backlog) listAge() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listing {
		return 0
	}
	return max(time.Since(b.released), 1)
}

func (b *backlog) objects() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total
}
