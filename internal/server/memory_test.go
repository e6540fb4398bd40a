package server

import "testing"

func TestOnlyOpenWatchesRaiseTheRoomForGarbage(t *testing.T) {
	for _, test := range []struct {
		name             string
		liveMiB          uint64
		goroutines, want int
	}{
		{"before the first collection", 0, 100, minGCPercent},
		{"a first sync", 10, 300, minGCPercent},
		{"a thousand watchers", 140, 3200, 90},
		{"the same of a million pods", 2200, 3200, minGCPercent},
		{"many watchers of an empty fleet", 100, 50_000, maxGCPercent},
	} {
		if got := gcPercent(test.liveMiB<<20, test.goroutines); got != test.want {
			t.Errorf("%s: %d%%, want %d%%", test.name, got, test.want)
		}
	}
}
