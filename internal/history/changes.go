package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// maxPageBytes is how much of changes' values one call returns.
const maxPageBytes = 16 << 20

// Part is some streams' objects in one namespace, or in all for "".
type Part struct {
	Streams   []*Stream
	Namespace string
	// Name keeps only the objects of that name, if it is set.
	Name string
}

// Search picks changes.
type Search struct {
	// Parts must not overlap.
	Parts []Part
	// The changes are those after Since, up to and including Until.
	Since, Until time.Time
	// All adds those that are not notable.
	All bool
	// IDs, if there are any, keeps only those changes, and adds their states.
	IDs []uint64
	// Keep, if set, must be true of a change with the labels that its object had before, or after. It is given a copy,
	// which for Marks has only the cluster.
	Keep  func(*searchv1alpha1.Change, labels.Set) bool
	Limit int
}

// Found is the newest changes that a search picks, newest first.
type Found struct {
	Changes []searchv1alpha1.Change
	HasMore bool
	// Horizon is the time up to which changes have been dropped.
	Horizon time.Time

	sizes []int
}

// Changes returns what a search finds.
func (r *Recorder) Changes(ctx context.Context, s Search) (*Found, error) {
	return read(ctx, r, func(tx *sql.Tx) (*Found, error) {
		horizon, err := r.horizon(tx)
		found := &Found{Horizon: time.UnixMicro(horizon)}
		for i := 0; i < len(s.Parts) && err == nil; i++ {
			since := max(s.Since.UnixMicro(), horizon)
			if found.HasMore { // nothing older can make the page
				since = found.Changes[len(found.Changes)-1].Time.UnixMicro()
			}
			var more *Found
			if more, err = s.find(ctx, tx, s.Parts[i], since); err == nil {
				found.merge(more, s.Limit)
			}
		}
		return found, err
	})
}

// add reports whether there was room.
func (f *Found) add(c *searchv1alpha1.Change, size, limit int) bool {
	if len(f.sizes) > 0 {
		size += f.sizes[len(f.sizes)-1]
	}
	if f.HasMore = len(f.Changes) == limit || len(f.Changes) > 0 && size > maxPageBytes; !f.HasMore {
		f.Changes, f.sizes = append(f.Changes, *c), append(f.sizes, size)
	}
	return !f.HasMore
}

// merge stops where either side that has more does, since what comes next is not known.
func (f *Found) merge(other *Found, limit int) {
	sides, next, merged := [2]*Found{f, other}, [2]int{}, Found{Horizon: f.Horizon}
	for {
		newest := -1
		for i, side := range sides {
			if next[i] == len(side.Changes) && side.HasMore {
				merged.HasMore = true
			} else if next[i] < len(side.Changes) && (newest < 0 || side.Changes[next[i]].Time.After(f.Changes[next[0]].Time.Time)) {
				newest = i
			}
		}
		if newest < 0 || merged.HasMore {
			break
		}
		side, at := sides[newest], next[newest]
		size := side.sizes[at]
		if next[newest]++; at > 0 {
			size -= side.sizes[at-1]
		}
		if !merged.add(&side.Changes[at], size, limit) {
			break
		}
	}
	*f = merged
}

// query returns some columns of a part's changes after a time, newest first, and the part's streams by their IDs.
func (s *Search) query(ctx context.Context, tx *sql.Tx, columns string, part Part, since int64) (map[int64]*Stream, *sql.Rows, error) {
	streams, ids := idsOf(part.Streams)
	from, where := "changes", "time > ?1 AND time <= ?2 AND stream IN "+ids+" AND (?3 = '' OR namespace = ?3) AND (?4 = '' OR name = ?4)"
	switch {
	case !s.All && part.Namespace != "" && part.Name != "":
		from, where = "changes INDEXED BY notable_changes_by_name", where+" AND notable AND namespace = ?3 AND name = ?4"
	case !s.All && part.Namespace != "":
		from, where = "changes INDEXED BY notable_changes_by_namespace", where+" AND notable AND namespace = ?3"
	case !s.All:
		from, where = "changes INDEXED BY notable_changes", where+" AND notable"
	case part.Namespace != "":
		from, where = "changes INDEXED BY changes_by_namespace", where+" AND namespace = ?3"
	}
	if len(s.IDs) > 0 {
		var wanted []string
		for _, id := range s.IDs {
			wanted = append(wanted, itoa(int64(id)))
		}
		where += " AND id IN (" + strings.Join(wanted, ",") + ")"
	}
	rows, err := tx.QueryContext(ctx, "SELECT "+columns+" FROM "+from+" WHERE "+where+" ORDER BY time DESC", since, s.Until.UnixMicro(), part.Namespace, part.Name)
	return streams, rows, err
}

func (s *Search) keeps(c *searchv1alpha1.Change, d *detail) bool {
	return s.Keep == nil || slices.ContainsFunc(d.labelSets(), func(set labels.Set) bool { return s.Keep(c, set) })
}

func (s *Search) find(ctx context.Context, tx *sql.Tx, part Part, since int64) (*Found, error) {
	var (
		found                             Found
		at, id, stream, changeType, began int64
		namespace, name, user             string
		packed                            sql.RawBytes
	)
	streams, rows, err := s.query(ctx, tx, "time, id, stream, namespace, name, type, since, user, data", part, since)
	return &found, eachRow(rows, err, []any{&at, &id, &stream, &namespace, &name, &changeType, &began, &user, &packed}, func() (bool, error) {
		text, _, err := unpackChange(name, packed)
		if err != nil {
			return false, err
		}
		var d detail
		types := []searchv1alpha1.ChangeType{created: searchv1alpha1.ChangeCreated, updated: searchv1alpha1.ChangeUpdated, deleted: searchv1alpha1.ChangeDeleted}
		if err := json.Unmarshal(text, &d); err != nil {
			return false, fmt.Errorf("%w: %w", errDamaged, err)
		}
		of := streams[stream]
		c := searchv1alpha1.Change{
			ID: change.FormatID(uint64(id)), Time: metav1.NewMicroTime(time.UnixMicro(at)), Type: types[changeType], User: user,
			ObjectRef: searchv1alpha1.ObjectRef{Cluster: of.Cluster, APIVersion: of.Resource.GroupVersion().String(), Kind: of.Kind, Namespace: namespace, Name: name},
			Manager:   d.Manager, Fields: append([]searchv1alpha1.ChangedField{}, d.Fields...), MoreFields: int32(d.MoreFields), Health: d.Health, Message: d.Message,
		}
		if began != 0 {
			c.Since = new(metav1.NewMicroTime(time.UnixMicro(began)))
		}
		if !s.keeps(&c, &d) {
			return true, nil
		}
		c.Group = change.Group(&c, d.Workload)
		if len(s.IDs) == 0 {
			return found.add(&c, len(text), s.Limit), nil
		} else if c.States, err = statesOf(ctx, tx, place{stream, namespace, name}, at); err != nil {
			return false, err
		}
		size := len(text) + len(c.States.Before.Raw) + len(c.States.After.Raw)
		return found.add(&c, size, s.Limit) && len(found.Changes) < len(s.IDs), nil
	})
}

func (d *detail) labelSets() []labels.Set {
	sets := make([]labels.Set, 1, 2)
	_ = json.Unmarshal(d.Labels, &sets[0]) // it may have none
	if d.LabelsBefore != nil {
		sets = sets[:2]
		_ = json.Unmarshal(d.LabelsBefore, &sets[1])
	}
	return sets
}
