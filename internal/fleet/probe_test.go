package fleet

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"fleetlens.io/fleetlens/test/fakemember"
)

func TestOneFailedProbeIsNoOutage(t *testing.T) {
	refuse := func() error { return fakemember.Refusal(http.StatusBadGateway) }
	for name, c := range map[string]struct {
		fail     func() error
		failures int32
		lists    int
	}{
		"refused once":  {refuse, 1, 1},
		"held up once":  {func() error { time.Sleep(20 * time.Second); return nil }, 1, 1},
		"refused twice": {refuse, 2, 2},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			var probes atomic.Int32
			r.m1.Intercept(func(req fakemember.Request) error {
				if req.Path == "/version" && probes.Add(1) <= c.failures {
					return c.fail()
				}
				return nil
			})
			pass(time.Minute)
			if got := r.m1.Count("list", "configmaps"); got != c.lists {
				t.Errorf("%s: the member was listed %d times, want %d", name, got, c.lists)
			}
		})
	}
}
