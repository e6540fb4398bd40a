package worker

import "sync/atomic"

// receipt tells when some operations, and all before them, are in the index.
type receipt struct {
	// left counts the operations to come, and one each until the receipt is sealed and the one before it is settled.
	left    atomic.Int64
	next    *receipt
	settled chan struct{}
}

func newReceipt() *receipt {
	r := &receipt{settled: make(chan struct{})}
	r.add()
	return r
}

func (r *receipt) add() { r.left.Add(1) }

func (r *receipt) done() {
	for ; r.left.Add(-1) == 0; r = r.next {
		close(r.settled)
	}
}

// seal returns the receipt for the operations from now on.
func (r *receipt) seal() *receipt {
	r.next = newReceipt()
	r.next.add()
	r.done()
	return r.next
}
