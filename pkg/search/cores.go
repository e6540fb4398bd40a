package search

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// cores lends queries the processors beside their own. All queries together get one less than there are, so a crowd of
// them is no harder on lists and watches than if each had only its own goroutine. A nil one lends nothing.
type cores struct {
	lent atomic.Int32
}

func newCores() *cores { return &cores{} }

func (c *cores) borrow() bool {
	if c == nil {
		return false
	}
	if int(c.lent.Add(1)) >= runtime.GOMAXPROCS(0) {
		c.lent.Add(-1)
		return false
	}
	return true
}

// share has the numbers below count worked on, in rising order, by this goroutine and those that it can borrow. Each
// calls hire once, for the function that does the work.
//
// A borrowed goroutine's panic is raised again on this one, where it ends only the request and not the server.
func (c *cores) share(count int, hire func() func(int)) {
	var next atomic.Int64
	work := func() {
		do := hire()
		for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
			do(i)
			runtime.Gosched()
		}
	}
	var helpers sync.WaitGroup
	var panicked atomic.Pointer[string]
	for hired := 1; hired < count && c.borrow(); hired++ {
		helpers.Go(func() {
			defer c.lent.Add(-1)
			defer func() {
				if cause := recover(); cause != nil {
					panicked.Store(new(fmt.Sprintf("%v\n%s", cause, debug.Stack())))
				}
			}()
			work()
		})
	}
	work()
	helpers.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(*cause)
	}
}

// each is share for work that keeps nothing between one number and the next.
func (c *cores) each(count int, do func(int)) { c.share(count, func() func(int) { return do }) }
