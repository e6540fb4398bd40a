package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

const momentForms = "a time ago (20m, 2h30m, 3d), a local clock time (14:05, 14:05:30), a local date and time (2026-03-01 14:05), " +
	"or RFC 3339 (2026-03-01T14:05:00Z)"

// ParseMoment reads a time that is not after now, and is local to now's zone unless it names another.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	moment, ok := readMoment(strings.Join(strings.Fields(text), " "), now)
	switch {
	case !ok:
		return time.Time{}, fmt.Errorf("%.60q is not a time: use %s", text, momentForms)
	case moment.After(now):
		return time.Time{}, fmt.Errorf("%q is in the future: the latest time is %s", text, InFull(now))
	case moment.Unix() < 0:
		return time.Time{}, fmt.Errorf("%q is before 1970", text)
	}
	return moment, nil
}

func readMoment(text string, now time.Time) (time.Time, bool) {
	if text == "now" {
		return now, true
	}
	span := strings.TrimSuffix(text, " ago")
	if ago, err := model.ParseDuration(span); err == nil { // it knows days and weeks
		return now.Add(-time.Duration(ago)), true
	} else if ago, err := time.ParseDuration(span); err == nil && ago > 0 && span[0] != '+' { // it knows fractions
		return now.Add(-ago), true
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if clock, err := time.Parse(layout, text); err == nil {
			return lastShown(clock, now), true
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1), now.Location()); err == nil {
			return moment, true
		}
	}
	return time.Time{}, false
}

// lastShown returns the latest moment up to now at which now's clock showed a time of day. On the days when summer
// time ends or begins, a clock shows some times twice, or never.
func lastShown(clock, now time.Time) time.Time {
	for day := now.Day(); ; day-- {
		usual := time.Date(now.Year(), now.Month(), day, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
		for _, moment := range []time.Time{usual.Add(time.Hour), usual, usual.Add(-time.Hour)} {
			if !moment.After(now) && moment.Hour() == clock.Hour() && moment.Minute() == clock.Minute() {
				return moment
			}
		}
	}
}

// InFull writes a moment so that neither its day nor its zone can be mistaken.
func InFull(moment time.Time) string { return moment.Local().Format(time.DateTime + " MST") }
