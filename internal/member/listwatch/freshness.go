package listwatch

import (
	"context"
	"math/rand/v2"
	"net/url"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/object/resourceversion"
)

// A watch that a gateway holds back looks like that of a quiet resource. Bookmarks cannot tell them apart: some API
// servers send none, and kube-apiserver sends none until its version moves. But an API server ends a watch at its
// timeoutSeconds, and that end comes behind the events that it has sent. So watches are short, and an end that arrives
// on time is the evidence that nothing is being held back. Until one has been seen to, the objects' versions are compared.
const (
	// A watch lasts between these, so that the followers do not all renew at once.
	minWatch, maxWatch = 50 * time.Second, 70 * time.Second
	// probeWatch is the length of a watch while evidence is wanted soon.
	probeWatch = 2 * time.Second
	// maxLateness is how late a watch's end may be. A stall is noticed within maxWatch + probeWatch + 2*maxLateness.
	maxLateness    = 20 * time.Second
	punctual       = 900 * time.Millisecond
	compareTimeout = 8 * time.Second
	// While a watch stays stalled, lists stand in for it, at intervals that double from one of these to the other.
	minListInterval, maxListInterval = time.Minute, 8 * time.Minute
)

// Stall is the error of a watch whose events do not arrive in time.
type Stall struct {
	// Since is when the objects were last known to be current.
	Since time.Time
	// flowing is set if events still arrive, late.
	flowing bool
}

func (s *Stall) Error() string {
	if s.flowing {
		return "its watch runs late"
	}
	return "its watch has stalled: something on the way may be holding back its events"
}

// freshness is what a Follower knows of whether its watches deliver.
type freshness struct {
	// confirmed is when the objects were last known to be current.
	confirmed time.Time
	// endsWatches is set once a watch has ended on time.
	endsWatches bool
	// doubted is set from a stall until the next evidence. Meanwhile an open watch proves nothing.
	doubted bool
	// listInterval is how long after a list the next stall leads to another.
	listInterval time.Duration
	// mark is the member's version at the end of a watch that was busy until then.
	mark mark
}

type mark struct {
	version string
	at      time.Time
}

// nextWatch returns how long the next watch should last. It is shorter after one that was cut before its end.
func (f *freshness) nextWatch() time.Duration {
	if f.confirmed.IsZero() { // the Follower was given a Cursor
		f.confirmed = time.Now()
	}
	if f.doubted {
		return probeWatch
	}
	length := min(minWatch+rand.N(maxWatch-minWatch), maxWatch-time.Since(f.confirmed)).Truncate(time.Second)
	if length%(5*time.Second) == 0 { // gateways have round time limits, and a cut must not pass for a punctual end
		length -= time.Second
	}
	return max(length, probeWatch)
}

func (f *freshness) confirm(at time.Time) {
	*f = freshness{confirmed: at, endsWatches: f.endsWatches, mark: f.mark}
}

func (f *freshness) overdue() bool { return time.Since(f.confirmed) > maxWatch+maxLateness }

// judgeOverdue returns a Stall for a watch that has not ended when it should have, unless the member may just not end
// its watches, and the objects are current all the same. heard is when the watch brought its last event.
func (f *Follower) judgeOverdue(ctx context.Context, version string, events *backlog, began, heard time.Time) error {
	switch now, age := time.Now(), events.listAge(); {
	case f.freshness.endsWatches:
	case !heard.IsZero() || age == 0:
		f.freshness.confirm(began)
		return nil
	case (!f.freshness.doubted || age < 2*maxLateness) && f.isUnchanged(ctx, version, events.objects()):
		f.freshness.confirm(now)
		return nil
	}
	f.freshness.doubted = true
	return &Stall{Since: f.freshness.confirmed, flowing: time.Since(heard) < maxLateness}
}

// checkBacklog returns a Stall if a watch that has ended is far behind. A member that changes faster than its link
// carries ends its watches on time all the same, with events unsent. Such a watch is busy to its end, and its last event
// is older than the member's version at the end of an earlier one.
func (f *Follower) checkBacklog(ctx context.Context, version string, busy bool) error {
	before := f.freshness.mark
	if !busy {
		f.freshness.mark = mark{}
		return nil
	}
	passed := !resourceversion.Newer(before.version, version)
	if before.version == "" || passed {
		ctx, cancel := context.WithTimeout(ctx, compareTimeout)
		defer cancel()
		page, _ := f.peek(ctx) // without an answer there is no mark, and the next watch tries again
		f.freshness.mark = mark{page.ResourceVersion, time.Now()}
	}
	late := time.Since(before.at) > maxLateness
	behind := late && !passed
	if f.freshness.doubted { // it takes a mark that is passed in time to end that
		behind = late || !passed
	}
	if before.version == "" || !behind {
		return nil
	}
	f.freshness.doubted = true
	if before.at.Before(f.freshness.confirmed) {
		f.freshness.confirmed = before.at
	}
	return &Stall{Since: f.freshness.confirmed, flowing: true}
}

// isUnchanged reports whether the member still has that many objects, and none of a later version. It reads only metadata.
func (f *Follower) isUnchanged(ctx context.Context, version string, objects int) bool {
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()
	for token := ""; ; {
		query := url.Values{"limit": {strconv.Itoa(maxPage)}, "continue": {token}, "includeObject": {string(metav1.IncludeMetadata)}}
		remote := f.Remote
		remote.Plain = false
		page, err := f.page(ctx, remote, query, func(_ []metav1.TableColumnDefinition, object, _ []byte) error {
			if resourceversion.Newer(gjson.GetBytes(object, "metadata.resourceVersion").Str, version) {
				return &Stall{}
			}
			objects--
			return nil
		})
		if err != nil || page.Continue == "" {
			return err == nil && objects == 0
		}
		token = page.Continue
	}
}

// listIsDue reports whether a stall should lead to a list now, given the age of the last.
func (f *freshness) listIsDue(age time.Duration) bool {
	if age <= f.listInterval {
		return false
	}
	f.listInterval = min(max(2*f.listInterval, minListInterval), maxListInterval)
	return true
}
