package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	"fleetlens.io/fleetlens/internal/index/opensearch"
)

func isSettled(r *receipt) bool {
	select {
	case <-r.settled:
		return true
	default:
		return false
	}
}

func TestReceiptSettlesWithTheLastOperationUpToIt(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		receipts, pending := []*receipt{newReceipt()}, []int(nil)
		for range 60 {
			switch open := len(receipts) - 1; {
			case random.IntN(4) == 0:
				receipts = append(receipts, receipts[open].seal())
			case len(pending) == 0 || random.IntN(2) == 0:
				receipts[open].add()
				pending = append(pending, open)
			default:
				at := random.IntN(len(pending))
				receipts[pending[at]].done()
				pending = slices.Delete(pending, at, at+1)
			}
			for i, r := range receipts {
				if want := i < len(receipts)-1 && (len(pending) == 0 || pending[0] > i); isSettled(r) != want {
					t.Fatalf("seed %d: receipt %d of %d is settled: %t, with operations of %v to come", seed, i, len(receipts), !want, pending)
				}
			}
		}
	}
}

func TestWriterHoldsNoMoreThanItsBudget(t *testing.T) {
	w := newWriter(&opensearch.Store{}, newMetrics(), maxPause)
	for range 8 {
		if err := w.add(t.Context(), &write{operation: make([]byte, queueBytes/8)}); err != nil {
			t.Fatal(err)
		}
	}
	if w.room.TryAcquire(1) {
		t.Error("there is room past the budget")
	}
	for len(w.queue) > 0 {
		w.finish(<-w.queue, "written")
	}
	if err := w.add(t.Context(), &write{operation: make([]byte, 2*queueBytes)}); err != nil {
		t.Errorf("an operation larger than the budget should pass alone: %v", err)
	}
}

func TestWriterRepeatsOnlyWhatMaySucceedAndSlowsDown(t *testing.T) {
	w := newWriter(&opensearch.Store{}, newMetrics(), maxPause)
	attempt := func(outcome error) (again, settled bool, ended error) {
		session, end := context.WithCancelCause(t.Context())
		defer end(nil)
		item := &write{operation: []byte("{}"), session: session, fail: end, receipt: newReceipt()}
		item.receipt.add()
		item.receipt.seal()
		if err := w.add(t.Context(), item); err != nil {
			t.Fatal(err)
		}
		again = len(w.settle(t.Context(), []*write{<-w.queue}, []error{outcome})) > 0
		return again, isSettled(item.receipt), context.Cause(session)
	}
	throttled := &opensearch.Error{Status: http.StatusTooManyRequests}
	for _, c := range []struct {
		outcome               error
		again, settled, ended bool
	}{
		{outcome: nil, settled: true},
		{outcome: throttled, again: true},
		{outcome: &opensearch.Error{Status: http.StatusServiceUnavailable}, again: true},
		{outcome: &opensearch.Error{Status: http.StatusNotFound}, again: true},
		{outcome: errors.New("connection refused"), again: true},
		{outcome: &opensearch.Error{Status: http.StatusNotFound, Type: "index_not_found_exception"}, ended: true},
		{outcome: &opensearch.Error{Status: http.StatusBadRequest}, ended: true},
	} {
		if again, settled, ended := attempt(c.outcome); again != c.again || settled != c.settled || (ended != nil) != c.ended {
			t.Errorf("%v: sent again %t, settled %t, session ended by %v", c.outcome, again, settled, ended)
		}
	}
	for range 20 {
		_, _, _ = attempt(throttled)
	}
	if pause, size := w.pace(); pause != maxPause || size != minBatchBytes {
		t.Errorf("when throttled, it sends %d bytes after %s", size, pause)
	}
	for range 20 {
		_, _, _ = attempt(nil)
	}
	if pause, size := w.pace(); pause != 0 || size != maxBatchBytes {
		t.Errorf("when all is well again, it sends %d bytes after %s", size, pause)
	}
}
