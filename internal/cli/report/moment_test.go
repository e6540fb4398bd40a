package report

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestTimesAreReadInEachForm(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	const noon, summerEnds, summerBegins = "2026-03-01T12:00:00+01:00", "2026-10-25T02:20:00+01:00", "2026-03-29T04:00:00+02:00"
	for _, c := range []struct{ now, text, want string }{
		{noon, "now", noon},
		{noon, "20m", "2026-03-01T11:40:00+01:00"},
		{noon, " 2h30m  ago", "2026-03-01T09:30:00+01:00"},
		{noon, "1.5h", "2026-03-01T10:30:00+01:00"},
		{noon, "3d", "2026-02-26T12:00:00+01:00"},
		{noon, "9:05", "2026-03-01T09:05:00+01:00"},
		{noon, "12:00", noon},
		{noon, "12:00:01", "2026-02-28T12:00:01+01:00"},
		{noon, "2026-02-03", "2026-02-03T00:00:00+01:00"},
		{noon, "2026-02-03 14:05", "2026-02-03T14:05:00+01:00"},
		{noon, "2026-02-03T14:05:30", "2026-02-03T14:05:30+01:00"},
		{noon, "2026-02-03t14:05:30.25z", "2026-02-03T15:05:30.25+01:00"},
		{noon, "2026-02-03T14:05:30-08:00", "2026-02-03T23:05:30+01:00"},
		{summerEnds, "02:10", "2026-10-25T02:10:00+01:00"},
		{summerEnds, "02:30", "2026-10-25T02:30:00+02:00"},
		{summerBegins, "02:30", "2026-03-28T02:30:00+01:00"},
	} {
		now, _ := time.Parse(time.RFC3339, c.now)
		if got, err := ParseMoment(c.text, now.In(berlin)); err != nil || got.In(berlin).Format(time.RFC3339Nano) != c.want {
			t.Errorf("at %s, %q is %v, %v; want %s", c.now, c.text, got, err, c.want)
		}
	}
}

func TestBadTimesAreRefusedWithTheCause(t *testing.T) {
	for cause, texts := range map[string][]string{
		"is not a time: use a time ago": {"", "ago", "14", "25:00", "-20m", "+20m", "14:05 ago", "yesterday", "2026-02-30", "99999999999999d"},
		"is in the future":              {"2026-03-01T12:00:01Z", "2027-01-01"},
		"is before 1970":                {"0001-01-01T00:00:00Z"},
	} {
		for _, text := range texts {
			if _, err := ParseMoment(text, time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %v, want %q", text, err, cause)
			}
		}
	}
}
