package history

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// maxAhead is more than the record's clock gains on the system's by giving each change a microsecond of its own.
const maxAhead = 2 * time.Second

// SetBack says why the times of a record that IsAhead are not to be trusted.
const SetBack = "the server's clock has been set back, so the latest changes are dated too late"

// Coverage is what the record has of some members.
type Coverage struct {
	Streams []*Stream
	// The record can tell of the time from Horizon to Written, at most.
	Horizon, Written time.Time
	// Behind says why Written is not the present, if it has stopped for a reason.
	Behind string
	// IsAhead is set while the system's clock is behind the record's, since it was set back. Until it has caught up,
	// changes are dated at Written.
	IsAhead bool
	// WasDamaged is set if the record has begun anew, since an earlier file was corrupt.
	WasDamaged bool
}

// Stream is one resource of one member.
type Stream struct {
	// Member is the member's ID, and Cluster its name.
	Member   uint64
	Cluster  string
	Resource schema.GroupVersionResource
	// Kind is the resource's.
	Kind string

	// ID is never given to another stream.
	ID    int64
	spans []span // by their beginning
}

type span struct {
	namespace string
	// ended is zero for a span that lasts.
	began, ended time.Time
	why          string
}

// Coverage returns what the record has of some members: of one resource, or of all for the zero value.
func (r *Recorder) Coverage(ctx context.Context, members []uint64, only schema.GroupVersionResource) (*Coverage, error) {
	r.mu.Lock()
	identities, written, behind := map[uint64]Identity{}, r.written, ""
	for _, id := range members {
		if m := r.members[id]; m != nil {
			identities[id] = m.Identity
		}
	}
	if r.failure != nil {
		behind = r.failure.Message
	}
	r.mu.Unlock()
	return read(ctx, r, func(tx *sql.Tx) (*Coverage, error) {
		horizon, err := r.horizon(tx)
		if written == 0 && err == nil {
			err = tx.QueryRow("SELECT alive FROM record").Scan(&written)
		}
		c := &Coverage{Horizon: time.UnixMicro(horizon), Written: time.UnixMicro(written), Behind: behind}
		c.IsAhead = written > r.now()+maxAhead.Microseconds()
		c.WasDamaged = sizeOf(filepath.Join(r.options.Dir, damagedFile)) > 0
		for _, id := range members {
			if who, isKnown := identities[id]; isKnown && err == nil {
				err = c.add(tx, id, who, only)
			}
		}
		return c, err
	})
}

func (c *Coverage) add(tx *sql.Tx, memberID uint64, who Identity, only schema.GroupVersionResource) error {
	member, err := findMember(tx, who)
	if err != nil {
		return err
	}
	var (
		last           *Stream
		id, began      int64
		ended          sql.NullInt64
		resource, kind string
		s              span
	)
	rows, err := tx.Query(`SELECT id, resource, shape ->> 'kind', namespace, began, ended, why FROM streams JOIN spans ON stream = id
		WHERE member = ?1 AND (?2 OR resource = ?3) ORDER BY id, began`, member, only.Empty(), resourceName(only))
	return eachRow(rows, err, []any{&id, &resource, &kind, &s.namespace, &began, &ended, &s.why}, func() (bool, error) {
		if last == nil || last.ID != id {
			last = &Stream{Member: memberID, Cluster: who.Name, Kind: kind, ID: id}
			last.Resource.Resource, resource, _ = strings.Cut(resource, ".")
			last.Resource.Version, last.Resource.Group, _ = strings.Cut(resource, ".")
			c.Streams = append(c.Streams, last)
		}
		if s.began, s.ended = time.UnixMicro(began), (time.Time{}); ended.Valid {
			s.ended = time.UnixMicro(ended.Int64)
		} else if c.Behind != "" {
			s.ended, s.why = c.Written, c.Behind
		}
		last.spans = append(last.spans, s)
		return true, nil
	})
}

func shapeOf(tx *sql.Tx, s *Stream) (shape Shape, _ error) {
	var text []byte
	if err := tx.QueryRow("SELECT shape FROM streams WHERE id = ?", s.ID).Scan(&text); err != nil {
		return shape, err
	}
	err := json.Unmarshal(text, &shape)
	return shape, err
}

func (s span) covers(namespace string) bool { return s.namespace == "" || s.namespace == namespace }

// Began returns when a namespace, or all of them for "", was first recorded. It is zero if that never happened.
func (s *Stream) Began(namespace string) time.Time {
	if at := slices.IndexFunc(s.spans, func(one span) bool { return one.covers(namespace) }); at >= 0 {
		return s.spans[at].began
	}
	return time.Time{}
}

// EndedBefore reports whether nothing of the stream has been recorded since a time.
func (s *Stream) EndedBefore(t time.Time) bool {
	return !slices.ContainsFunc(s.spans, func(one span) bool { return one.ended.IsZero() || !one.ended.Before(t) })
}

// Namespaces returns those that have been recorded by themselves since before a time, in order.
func (s *Stream) Namespaces(before time.Time) (namespaces []string) {
	for _, one := range s.spans {
		if one.namespace != "" && !one.began.After(before) {
			namespaces = append(namespaces, one.namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// Gap is a time in which a stream was not recorded. Until is zero while it lasts.
type Gap struct {
	Since, Until time.Time
	Why          string
}

// Gaps returns those that a namespace has had since it was first recorded, as far as they reach into a time.
func (s *Stream) Gaps(namespace string, since, until time.Time) (gaps []Gap) {
	var reach *span // the span so far that ends last
	note := func(end time.Time) {
		if reach != nil && reach.ended.Before(until) && (end.IsZero() || end.After(since) && end.After(reach.ended)) {
			gaps = append(gaps, Gap{reach.ended, end, cmp.Or(reach.why, NotRunning)})
		}
	}
	for i, one := range s.spans {
		if !one.covers(namespace) {
			continue
		}
		if note(one.began); one.ended.IsZero() {
			return gaps
		} else if reach == nil || !one.ended.Before(reach.ended) {
			reach = &s.spans[i]
		}
	}
	note(time.Time{})
	return gaps
}
