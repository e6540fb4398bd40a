// Package resourceversion says what can be told from a resourceVersion alone, be it a member's or the fleet's.
package resourceversion

import "strconv"

// Min is the least fleet resourceVersion. Versions count from the clock in microseconds, so all have the same
// number of digits, which lets a cache entry keep a place for one, and all fit in a JavaScript number.
const Min = 1_000_000_000_000_000

// Newer reports whether one of a member's resourceVersions is known to be later than another. Those of
// kube-apiserver are numbers; those of an aggregated API may be anything.
func Newer(version, than string) bool {
	a, errA := strconv.ParseUint(version, 10, 64)
	b, errB := strconv.ParseUint(than, 10, 64)
	return errA == nil && errB == nil && a > b
}
