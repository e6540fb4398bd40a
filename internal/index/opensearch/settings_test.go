package opensearch

import (
	"testing"
	"time"
)

func TestSettingsMeetARefusalAndThenSettle(t *testing.T) {
	const minimum = "invalid index.refresh_interval [1s]: cannot be smaller than cluster.minimum.index.refresh_interval "
	for reason, want := range map[string][]settings{
		"Validation Failed: 1: expected max cap on auto expand to be a multiple of total awareness attributes [3];": {{1, 3, time.Second}},
		"Validation Failed: 1: expected total copies needs to be a multiple of total awareness attributes [4];":     {{1, 4, time.Second}},
		minimum + "[5s]":   {{1, 2, 5 * time.Second}, {1, 2, 5100 * time.Millisecond}},
		minimum + "[1s]":   {{1, 2, 1100 * time.Millisecond}},
		minimum + "[1.6m]": {{1, 2, 96 * time.Second}, {1, 2, 102 * time.Second}},
		"this action would add [2] total shards, but this cluster currently has [1000]/[1000] maximum shards open": nil,
	} {
		got := settings{1, 2, time.Second}
		for i, next := range want {
			if got = got.meeting(reason); got != next {
				t.Errorf("after %d times %q, got %+v, want %+v", i+1, reason, got, next)
			}
		}
		if again := got.meeting(reason); again != got {
			t.Errorf("%q is still met by %+v", reason, again)
		}
	}
}
