package history

import (
	"context"
	"database/sql"
	"slices"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// deltas reads what leads from an object's state after a change to the one before.
type deltas struct{ byTime *sql.Stmt }

func prepareDeltas(tx *sql.Tx) (deltas, error) {
	statement, err := tx.Prepare("SELECT data FROM changes WHERE time = ?")
	return deltas{statement}, err
}

// undo returns an object's state before some changes, which are in order, given its state after the last.
func (d deltas) undo(name string, s state, times []int64) (state, error) {
	for _, when := range slices.Backward(times) {
		var packed []byte
		if err := d.byTime.QueryRow(when).Scan(&packed); err != nil {
			return nil, err
		}
		_, delta, err := unpackChange(name, packed)
		if err != nil {
			return nil, err
		}
		if s, err = applyDelta(make([]byte, 0, len(s)+len(delta)), s, delta); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// statesOf returns an object before and after its change at a time. It works back from the object's deletion, or else
// from its latest state.
func statesOf(ctx context.Context, tx *sql.Tx, object place, at int64) (*searchv1alpha1.ChangeStates, error) {
	const isObject = "stream = ? AND namespace = ? AND name = ?"
	var times []int64
	var when, lastType int64
	rows, err := tx.QueryContext(ctx, "SELECT time, type FROM changes INDEXED BY changes_by_namespace WHERE "+isObject+" AND time >= ? ORDER BY time",
		object.stream, object.namespace, object.name, at)
	if err = eachRow(rows, err, []any{&when, &lastType}, func() (bool, error) {
		times = append(times, when)
		return lastType != deleted, nil
	}); err != nil {
		return nil, err
	}
	var latest state
	if lastType != deleted {
		var packed []byte
		if err := tx.QueryRowContext(ctx, "SELECT state FROM objects WHERE "+isObject, object.stream, object.namespace, object.name).Scan(&packed); err != nil {
			return nil, err
		} else if latest, err = unpack(nil, object.name, packed); err != nil {
			return nil, err
		}
	}
	d, err := prepareDeltas(tx)
	if err != nil {
		return nil, err
	}
	after, err := d.undo(object.name, latest, times[1:])
	if err != nil {
		return nil, err
	}
	before, err := d.undo(object.name, after, times[:1])
	return &searchv1alpha1.ChangeStates{
		Before: searchv1alpha1.Value{Raw: []byte(before.object())}, After: searchv1alpha1.Value{Raw: []byte(after.object())},
	}, err
}
