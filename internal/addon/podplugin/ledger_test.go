package podplugin

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// The model knows which pods exist and which may yet. The ledger must give out a port exactly when the model has one.
func TestLedgerNeverSharesAPortAndLosesNone(t *testing.T) {
	type pod struct {
		ports    []int32
		admitted time.Time
		exists   bool
	}
	for seed := range uint64(20) {
		random, now, ports := rand.New(rand.NewPCG(seed, 0)), time.Unix(1e9, 0), PortRange{100, 111}
		l := newLedger(ports)
		l.next = random.Int32N(ports.size())
		var pods []*pod
		for step := range 500 {
			now = now.Add(time.Duration(random.IntN(4)) * time.Second)
			// Those that were not created in time were refused.
			pods = slices.DeleteFunc(pods, func(p *pod) bool { return !p.exists && now.Sub(p.admitted) >= reservationLife })
			if len(pods) > 0 && random.IntN(2) == 0 {
				if at := random.IntN(len(pods)); pods[at].exists {
					l.move(pods[at].ports, nil)
					pods = slices.Delete(pods, at, at+1)
				} else {
					l.move(nil, pods[at].ports)
					pods[at].exists = true
				}
				continue
			}
			var busy []int32
			for _, p := range pods {
				busy = append(busy, p.ports...)
			}
			req := request{wishes: make([]int32, 1+random.IntN(3)), claim: fmt.Sprint(step), dryRun: random.IntN(4) == 0}
			req.wishes[0] = random.Int32N(2) * (98 + random.Int32N(16))
			given, err := l.take(req, now)
			if fits := len(busy)+len(req.wishes) <= int(ports.size()); fits != (err == nil) {
				t.Fatalf("seed %d, step %d: with %v busy, %+v got %v", seed, step, busy, req, err)
			}
			for _, port := range given {
				if !ports.contains(port) || slices.Contains(busy, port) {
					t.Fatalf("seed %d, step %d: with %v busy, got %v", seed, step, busy, given)
				}
				busy = append(busy, port)
			}
			if err == nil && !req.dryRun {
				pods = append(pods, &pod{ports: given, admitted: now})
			}
		}
	}
}

func TestAttemptsUnderOneClaimShareTheirPorts(t *testing.T) {
	l, req := newLedger(PortRange{100, 199}), request{wishes: []int32{0, 0}, claim: "games/arena"}
	l.next = 99
	if first, second := must(l.take(req, time.Now())), must(l.take(req, time.Now())); !slices.Equal(first, second) {
		t.Errorf("got %v and then %v", first, second)
	}
}

func TestAPortThatPodsShareIsFreeOnlyAfterTheLast(t *testing.T) {
	l, port := newLedger(PortRange{100, 100}), []int32{100}
	l.move(nil, port)
	l.move(nil, port)
	for _, wantFree := range []bool{false, true} {
		l.move(port, nil)
		if _, err := l.take(request{wishes: []int32{0}, claim: "a"}, time.Now()); wantFree != (err == nil) {
			t.Errorf("want free: %t, got %v", wantFree, err)
		}
	}
}
