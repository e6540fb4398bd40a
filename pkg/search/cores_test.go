package search

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func TestAPanicOnABorrowedCoreEndsOnlyItsQuery(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	for faulty := range 2 { // each goroutine gets one number, since it waits for the other
		var arrived sync.WaitGroup
		arrived.Add(2)
		cause := func() (cause any) {
			defer func() { cause = recover() }()
			newCores().each(2, func(i int) {
				arrived.Done()
				if arrived.Wait(); i == faulty {
					panic("a fault")
				}
			})
			return nil
		}()
		if !strings.HasPrefix(fmt.Sprint(cause), "a fault") {
			t.Errorf("the query's goroutine got %v", cause)
		}
	}
}
