package search

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestKeptResultsStayWithinTheirMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Two of these fit, and three do not.
		large := &results{groups: slices.Repeat([]*group{{key: []string{strings.Repeat("a", 1<<20)}}}, maxKeptBytes>>20/5)}
		k := newKeptResults()
		for _, spec := range []uint64{0, 0, 1, 2} {
			k.add("ann", keptKey{spec: spec}, large)
		}
		if k.remove(keptKey{spec: 2}) != nil || k.remove(keptKey{spec: 1}) != large {
			t.Error("the first two are not the ones that were kept")
		}
		for spec := range uint64(2 * maxKept) {
			k.add("ann", keptKey{spec: 10 + spec}, &results{items: make([]item, 1)})
		}
		time.Sleep(keptFor)
		if synctest.Wait(); k.bytes != 0 {
			t.Errorf("%d bytes are counted after all was taken, pushed out or expired", k.bytes)
		}
	})
}
