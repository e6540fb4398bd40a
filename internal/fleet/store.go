package fleet

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
)

// store is where the objects of a read come from: the cache, the members themselves, OpenSearch or the history. Only this
// file chooses among them.
type store interface {
	list(ctx context.Context, read Read, version int64) (*Listing, error)
	watch(ctx context.Context, read Read, after int64) (*Watch, error)
	// holders returns the members in which the caller can see a name, and the state of each that was asked.
	holders(ctx context.Context, s check) ([]*member.Member, []MemberState, error)
}

func (c *Caller) storeOf(read Read) store {
	switch {
	case c.IsPast():
		return past{c}
	case !read.Resource.Can("watch"):
		return live{c}
	case len(c.Placement(read).Indexed) > 0:
		return indexed{live{c}}
	case c.IsPersonal():
		return personal{cached{c}}
	}
	return cached{c}
}

// List returns what the caller may list: as it is now or, if version is not 0, as it was then.
func (c *Caller) List(ctx context.Context, read Read, version int64) (*Listing, error) {
	return c.storeOf(read).list(ctx, read, version)
}

// Watch opens a watch of the changes after a version or, if that is 0, after the watch's Listing. The caller must
// close it. An error with the code 410 belongs in the stream of events.
func (c *Caller) Watch(ctx context.Context, read Read, after int64) (*Watch, error) {
	return c.storeOf(read).watch(ctx, read, after)
}

// cached is the store of all that can be watched, unless a registry says otherwise.
type cached struct{ *Caller }

// checkCached fails if the objects of an open watch have left the cache.
func (c *Caller) checkCached(read Read) error {
	if s, moved := c.storeOf(read).(indexed); moved {
		return s.refusal(read)
	}
	return nil
}

// Watch is a caller's open watch. Its Listing is the objects as they were when it was opened, and is not valid after
// the first Next.
type Watch struct {
	*Listing
	ChangeStream
}

// ChangeStream is the rest of a watch.
type ChangeStream interface {
	// Next waits for changes, or for a tick, and returns them with the version that they bring the caller to, or 0 if
	// there is none to resume from. They are valid until the next call. io.EOF is the watch's ordinary end.
	Next(ctx context.Context, tick <-chan time.Time) ([]Change, int64, error)
	Close()
}

// Change is a watch event for one caller.
type Change struct {
	Type    watch.EventType
	Entry   *cache.Entry
	Version int64
}
