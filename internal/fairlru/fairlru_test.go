package fairlru

import (
	"testing"
	"time"
)

func TestIdleEntriesGoFirstAndThenThoseOfWhoeverHasMost(t *testing.T) {
	c, now, evicted := New[int, int](10, time.Minute), time.Now(), map[string]int{}
	c.Evicted = func(owner string, _ int) { evicted[owner]++ }
	c.Add("gone", -2, 1, now.Add(-time.Hour))
	c.Add("modest", -1, 1, now)
	for key := range 100 {
		c.Add("greedy", key, 1, now)
		c.Get(0, now)
	}
	for key, want := range map[int]int{-2: 0, -1: 1, 0: 1, 1: 0, 99: 1} {
		if got := c.Get(key, now); got != want {
			t.Errorf("key %d has %d, want %d", key, got, want)
		}
	}
	if len(evicted) != 1 || evicted["greedy"] != 91 || len(c.entries) != 10 {
		t.Errorf("%v were evicted, and %d are left", evicted, len(c.entries))
	}
}
