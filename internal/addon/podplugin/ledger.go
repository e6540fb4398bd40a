package podplugin

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// reservationLife outlasts the 34 s that kube-apiserver gives a create. Nothing else tells that a pod was refused.
const reservationLife = 45 * time.Second

// ledger knows which of a member's host ports are in use. A number is in use on every node and for every protocol,
// since a pod has no node when it is admitted.
type ledger struct {
	ports PortRange

	mu sync.Mutex
	// holders counts the pods that have each port. Pods that chose their own may share one.
	holders map[int32]int
	// reserved has the ports that were given to pods which the watch has yet to show.
	reserved map[int32]reservation
	// next goes round the range, so that a port rests for as long as it can before a stranger gets its traffic.
	next int32
}

type reservation struct {
	claim string
	until time.Time
}

func newLedger(ports PortRange) *ledger {
	// Reservations end with their process. To start anywhere makes it unlikely to meet those of the one before.
	return &ledger{ports: ports, holders: map[int32]int{}, reserved: map[int32]reservation{}, next: rand.Int32N(ports.size())}
}

// move records that a pod had some ports, and now has others.
func (l *ledger) move(before, after []int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, port := range after {
		l.holders[port]++
		delete(l.reserved, port)
	}
	for _, port := range before {
		l.holders[port]--
		if l.holders[port] == 0 {
			delete(l.holders, port)
		}
	}
}

// request asks for a port for each wish, which is a port that the pod already names, or 0.
type request struct {
	wishes []int32
	// own has the pod's other host ports.
	own []int32
	// claim is the same for each call about one pod.
	claim  string
	dryRun bool
}

// claimed returns the ports that are reserved under a claim, in order.
func (l *ledger) claimed(claim string, now time.Time) []int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	var ports []int32
	for port, r := range l.reserved {
		if r.claim == claim && now.Before(r.until) {
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	return ports
}

// take reserves all the ports of a request, or none. It prefers the wishes, and then what the claim has already.
func (l *ledger) take(req request, now time.Time) ([]int32, error) {
	earlier := l.claimed(req.claim, now)
	l.mu.Lock()
	defer l.mu.Unlock()
	given, next := make([]int32, len(req.wishes)), l.next
	give := func(i int, port int32) {
		r := l.reserved[port]
		if given[i] == 0 && l.ports.contains(port) && l.holders[port] == 0 && (r.claim == req.claim || !now.Before(r.until)) &&
			!slices.Contains(given, port) && !slices.Contains(req.own, port) {
			given[i] = port
		}
	}
	for i, wish := range req.wishes {
		give(i, wish)
	}
	for i := range given {
		for _, port := range earlier {
			give(i, port)
		}
		for tried := int32(0); given[i] == 0; tried++ {
			if tried == l.ports.size() {
				return nil, l.exhausted(len(given), now)
			}
			give(i, l.ports.First+next)
			next = (next + 1) % l.ports.size()
		}
	}
	// In order, as claimed has them, so that a repeated request gets the same answer.
	if slices.Max(req.wishes) == 0 {
		slices.Sort(given)
	}
	if !req.dryRun {
		l.next = next
		for _, port := range given {
			l.reserved[port] = reservation{claim: req.claim, until: now.Add(reservationLife)}
		}
	}
	return given, nil
}

func (l *ledger) exhausted(needed int, now time.Time) error {
	reserved := 0
	for _, r := range l.reserved {
		if now.Before(r.until) {
			reserved++
		}
	}
	return fmt.Errorf("no free host port is left in --host-port-range %s: the pod needs %d, other pods hold %d, and %d are reserved for pods being created",
		l.ports, needed, len(l.holders), reserved)
}
