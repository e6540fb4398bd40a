package history

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Mark is as much of a change as a histogram needs.
type Mark struct {
	// Time is in microseconds since 1970.
	Time            int64
	Cluster, Health string
}

// Marks returns the newest changes that a search picks, newest first, up to its limit.
func (r *Recorder) Marks(ctx context.Context, s Search) ([]Mark, error) {
	return read(ctx, r, func(tx *sql.Tx) (marks []Mark, _ error) {
		horizon, err := r.horizon(tx)
		since := max(s.Since.UnixMicro(), horizon)
		for i := 0; i < len(s.Parts) && err == nil; i++ {
			marks, err = s.appendMarks(ctx, tx, marks, s.Parts[i], since)
			if len(marks) >= s.Limit || i == len(s.Parts)-1 {
				slices.SortFunc(marks, func(a, b Mark) int { return cmp.Compare(b.Time, a.Time) })
			}
			if len(marks) >= s.Limit { // nothing older can be among the newest
				marks, since = marks[:s.Limit], marks[s.Limit-1].Time
			}
		}
		return marks, err
	})
}

func (s *Search) appendMarks(ctx context.Context, tx *sql.Tx, marks []Mark, part Part, since int64) ([]Mark, error) {
	var (
		at, stream int64
		name       string
		packed     sql.RawBytes
	)
	streams, rows, err := s.query(ctx, tx, "time, stream, name, data", part, since)
	most := len(marks) + s.Limit
	err = eachRow(rows, err, []any{&at, &stream, &name, &packed}, func() (bool, error) {
		text, _, err := unpackChange(name, packed)
		if err != nil {
			return false, err
		}
		cluster := streams[stream].Cluster
		if s.Keep != nil {
			var d detail
			if err := json.Unmarshal(text, &d); err != nil {
				return false, fmt.Errorf("%w: %w", errDamaged, err)
			} else if !s.keeps(&searchv1alpha1.Change{ObjectRef: searchv1alpha1.ObjectRef{Cluster: cluster}}, &d) {
				return true, nil
			}
		}
		marks = append(marks, Mark{Time: at, Cluster: cluster, Health: gjson.GetBytes(text, "health").Str})
		return len(marks) < most, nil
	})
	return marks, err
}
