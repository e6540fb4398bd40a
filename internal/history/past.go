package history

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
)

// ErrTooOld says that the changes since a time are no longer all there.
var ErrTooOld = errors.New("the history no longer reaches back that far")

// Past is one stream's objects at a time.
type Past struct {
	Source  *cache.Source
	Entries []*cache.Entry
}

// At returns each stream's objects as they were at a time, as entries for a collection. They must all be of its
// resource. admit is called with the size of each, and an error of its ends the read.
func (r *Recorder) At(ctx context.Context, at time.Time, part Part, into *cache.Collection, admit func(bytes int64) error) (map[*Stream]*Past, error) {
	return read(ctx, r, func(tx *sql.Tx) (map[*Stream]*Past, error) {
		if horizon, err := r.horizon(tx); err != nil {
			return nil, err
		} else if at.UnixMicro() < horizon {
			return nil, ErrTooOld
		}
		rw := &rewinder{tx: tx, part: part, into: into, admit: admit, pasts: map[*Stream]*Past{}}
		if err := rw.begin(ctx, at); err != nil {
			return nil, err
		}
		return rw.pasts, rw.rewind(ctx)
	})
}

// rewinder undoes the changes since a time.
type rewinder struct {
	tx    *sql.Tx
	part  Part
	into  *cache.Collection
	admit func(int64) error

	streams map[int64]*Stream
	ids     string
	names   map[*Stream][]string // of the columns
	pasts   map[*Stream]*Past
	chains  map[place]*chain
	deltas  deltas
}

// chain is the changes that lead from an object's state at the time to one that is stored whole: its latest, or the one
// that its deletion has. An object that was created later has none.
type chain struct {
	times []int64
	// isClosed is set once later changes do not matter.
	isClosed bool
}

// condition picks the part's rows, with its namespace and name as the first two arguments.
func (rw *rewinder) condition() string {
	condition := "stream IN " + rw.ids + " AND (?2 = '' OR name = ?2)"
	if rw.part.Namespace != "" {
		return condition + " AND namespace = ?1"
	}
	return condition + " AND ?1 = ''"
}

func (rw *rewinder) begin(ctx context.Context, at time.Time) error {
	rw.streams, rw.ids = idsOf(rw.part.Streams)
	rw.names, rw.chains = map[*Stream][]string{}, map[place]*chain{}
	for _, s := range rw.streams {
		shape, err := shapeOf(rw.tx, s)
		if err != nil {
			return err
		}
		resource := s.Resource.GroupResource()
		source := &cache.Source{
			Cluster: s.Cluster, Member: s.Member, Kind: s.Resource.GroupVersion().WithKind(s.Kind),
			Layout: table.NewLayout(resource, shape.Columns, shape.DatePaths), Fields: cache.SelectableFields(resource, shape.SelectableFields),
		}
		rw.pasts[s], rw.names[s] = &Past{Source: source}, table.DistinctNames(source.Layout.Columns)
	}
	var object place
	var when, changeType int64
	rows, err := rw.tx.QueryContext(ctx, "SELECT stream, namespace, name, time, type FROM changes WHERE "+rw.condition()+" AND time > ?3 ORDER BY time",
		rw.part.Namespace, rw.part.Name, at.UnixMicro())
	return eachRow(rows, err, []any{&object.stream, &object.namespace, &object.name, &when, &changeType}, func() (bool, error) {
		c := rw.chains[object]
		if c == nil {
			c = &chain{isClosed: changeType == created}
			rw.chains[object] = c
			if err := rw.admit(200); err != nil {
				return false, err
			}
		}
		if !c.isClosed {
			c.times, c.isClosed = append(c.times, when), changeType == deleted
		}
		return true, nil
	})
}

func (rw *rewinder) rewind(ctx context.Context) (err error) {
	if rw.deltas, err = prepareDeltas(rw.tx); err != nil {
		return err
	}
	var object place
	var packed, latest []byte
	rows, err := rw.tx.QueryContext(ctx, "SELECT stream, namespace, name, state FROM objects WHERE "+rw.condition(), rw.part.Namespace, rw.part.Name)
	err = eachRow(rows, err, []any{&object.stream, &object.namespace, &object.name, &packed}, func() (_ bool, err error) {
		c := rw.chains[object]
		if c != nil && c.isClosed {
			return true, nil
		} else if latest, err = unpack(latest, object.name, packed); err != nil {
			return false, err
		} else if c == nil {
			c = &chain{}
		}
		return true, rw.restore(ctx, object, latest, c.times)
	})
	for object, c := range rw.chains {
		if err == nil && c.isClosed && len(c.times) > 0 {
			err = rw.restore(ctx, object, nil, c.times)
		}
	}
	return err
}

// restore undoes some changes to a state, and adds the result.
func (rw *rewinder) restore(ctx context.Context, object place, s state, times []int64) error {
	s, err := rw.deltas.undo(object.name, s, times)
	if err != nil {
		return err
	}
	stream := rw.streams[object.stream]
	past := rw.pasts[stream]
	e, err := rw.into.NewEntry(past.Source, rawjson.Bytes(s.object()), s.cells(past.Source.Layout.Columns, rw.names[stream]))
	if err != nil {
		return err
	}
	if past.Entries = append(past.Entries, e); ctx.Err() != nil {
		return ctx.Err()
	}
	return rw.admit(e.Size())
}
