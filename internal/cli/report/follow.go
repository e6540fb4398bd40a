package report

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/printers"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// followInterval is the least time between two questions. A slow answer is followed by a rest as long as itself.
	followInterval = time.Second
	// overlap is how far a follower looks back again while changes are reconstructed. A member dates those by its own clock,
	// to the second, so that they may be older than an answer that could not have them yet.
	overlap = 30 * time.Second
	// rememberedIDs is the least number of changes that a follower knows it has printed.
	rememberedIDs = 100_000
)

// FollowChanges prints the changes that the spec picks, oldest first, and then each new one, until ctx ends. The limit
// is only for those that had happened already.
func (a *Asker) FollowChanges(ctx context.Context, spec searchv1alpha1.QuerySpec, out io.Writer, format string, color bool) error {
	f := &follower{Asker: a, spec: spec, seen: map[string]bool{}}
	f.spec.Changes = spec.Changes.DeepCopy()
	stream := newChangeStream(out, format, color)
	for first := true; ; first = false {
		began, rest := time.Now(), followInterval
		status, err := f.poll(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && first:
			return err
		case err != nil:
			f.fail(err)
		default:
			if first && len(status.Changes) == 0 {
				fmt.Fprintln(a.Notes, noChanges(spec, status))
			}
			if err := stream.print(f.unseen(status.Changes)); err != nil {
				return err
			}
			rest = max(rest, time.Since(began))
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// follower asks again and again, each time from where the last answer ended.
type follower struct {
	*Asker
	spec searchv1alpha1.QuerySpec
	// seen has the IDs of the latest changes, and seenEarlier those that it had when it was last full. A change comes again
	// if it is reconstructed, or if another replica has dated it later.
	seen, seenEarlier map[string]bool
	// standing are the last answer's notes, without their numbers.
	standing   []string
	isFailing  bool
	shownUntil time.Time
}

// number matches a time, a duration or a count, and not the digits in a name such as prod-1.
var number = regexp.MustCompile(`[ (]\d[\w:.+-]*`)

// poll does not repeat a note of the last answer's, though the times in it may have moved on.
func (f *follower) poll(ctx context.Context) (*searchv1alpha1.QueryStatus, error) {
	once := *f.Asker
	once.Notes, once.noted = io.Discard, nil
	status, err := once.changes(ctx, f.spec)
	if err != nil {
		return nil, err
	}
	if f.isFailing {
		fmt.Fprintf(f.Notes, "Following again, from %s.\n", clock(f.shownUntil))
	}
	var standing []string
	for _, text := range once.noted {
		gist := number.ReplaceAllString(text, "")
		if standing = append(standing, gist); !slices.Contains(f.standing, gist) {
			f.note("%s", text)
		}
	}
	f.standing, f.isFailing = standing, false
	f.advance(status)
	return status, nil
}

// advance has the next question begin where an answer has ended, and never before the answer's own beginning.
func (f *follower) advance(status *searchv1alpha1.QueryStatus) {
	earliest, next := status.History.Since.Time, status.History.Until.Time
	if f.spec.Limit > 0 && len(status.Changes) == int(f.spec.Limit) {
		earliest = status.Changes[len(status.Changes)-1].Time.Time
	}
	if slices.ContainsFunc(status.History.Gaps, func(gap searchv1alpha1.Gap) bool { return gap.Until == nil }) {
		next = next.Add(-overlap)
	}
	f.spec.Changes.Since, f.spec.Limit = &metav1.MicroTime{Time: slices.MaxFunc([]time.Time{earliest, next}, time.Time.Compare)}, 0
	f.shownUntil = status.History.Until.Time
}

// fail tells of an outage once.
func (f *follower) fail(err error) {
	if !f.isFailing {
		fmt.Fprintln(f.Notes, Plain(fmt.Sprintf("Warning: no changes are shown after %s until the server answers again: %v", clock(f.shownUntil), err)))
	}
	f.isFailing = true
	f.notePartial()
}

func (f *follower) unseen(changes []searchv1alpha1.Change) []searchv1alpha1.Change {
	if len(f.seen) >= rememberedIDs {
		f.seen, f.seenEarlier = map[string]bool{}, f.seen
	}
	return slices.DeleteFunc(changes, func(c searchv1alpha1.Change) bool {
		isSeen := f.seen[c.ID] || f.seenEarlier[c.ID]
		f.seen[c.ID] = true
		return isSeen
	})
}

// changeStream prints batches of changes as one document.
type changeStream struct {
	out io.Writer
	// table remembers the widths of its columns.
	table interface {
		io.Writer
		Flush() error
	}
	format          string
	color, hasBegun bool
}

func newChangeStream(out io.Writer, format string, color bool) *changeStream {
	return &changeStream{out: out, table: printers.GetNewTabWriter(out), format: format, color: color}
}

// print takes changes that are newest first, and prints the oldest first.
func (s *changeStream) print(changes []searchv1alpha1.Change) error {
	if len(changes) == 0 {
		return nil
	}
	r := changeReport(changes, s.format, true)
	if s.hasBegun {
		r.header = nil
	}
	s.hasBegun = true
	switch s.format {
	case "table", "wide":
		r.writeCells(s.table, true)
		return s.table.Flush()
	case "json", "yaml":
		return s.printEach(r.data.([]searchv1alpha1.Change))
	}
	return r.Print(s.out, io.Discard, s.format, s.color)
}

// printEach prints a line of JSON, or a document of YAML, for each change.
func (s *changeStream) printEach(changes []searchv1alpha1.Change) error {
	var all bytes.Buffer
	for _, c := range changes {
		var one strings.Builder
		if err := (&Report{data: c}).encode(&one, s.format); err != nil {
			return err
		}
		if s.format == "yaml" {
			all.WriteString("---\n" + one.String())
			continue
		}
		if err := json.Compact(&all, []byte(one.String())); err != nil {
			return err
		}
		all.WriteString("\n")
	}
	_, err := all.WriteTo(s.out)
	return err
}
