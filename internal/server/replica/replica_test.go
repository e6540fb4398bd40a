package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/ingest"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

func newTestReplica() *Replica {
	var options Options
	options.LeaseDuration.Duration, options.RenewDeadline.Duration, options.RetryPeriod.Duration = leaseDuration, renewDeadline, retryPeriod
	return New(nil, fleet.Privilege(fleet.New(fleet.Options{})), options)
}

// lead begins a term that has one version to spare.
func lead(t *testing.T, r *Replica) *term {
	own := r.beginTerm(t.Context(), nil)
	own.renewed(r.fleet.Version()+1, time.Now().Add(leaseDuration))
	r.view.Store(&view{record: record{holder: r.identity}, term: own})
	r.changed.Notify()
	return own
}

// speaks writes to a connection of a term, and returns a check of whether the client has had it.
func speaks(own *term) func() bool {
	server, client := net.Pipe()
	c := newConn(server, nil, own)
	var heard atomic.Bool
	go func() { _, _ = c.Write([]byte{1}); _ = c.Close() }()
	go func() { n, _ := client.Read([]byte{0}); heard.Store(n > 0) }()
	return func() bool { synctest.Wait(); return heard.Load() }
}

func TestNothingIsSaidBeyondTheReservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestReplica()
		own := lead(t, r)
		if r.fleet.(fleet.Privileged).Mark(); !speaks(own)() {
			t.Error("the last reserved version is not served")
		}
		beyond := r.fleet.(fleet.Privileged).Mark()
		heard := speaks(own)
		if own.failedToRenew(io.EOF); heard() || !errors.Is(r.Ready(t.Context()), errExhausted) {
			t.Error("it answers, or is ready, beyond its reservation")
		}
		own.renewed(beyond, time.Now().Add(leaseDuration))
		if r.changed.Notify(); !heard() {
			t.Error("a renewal does not let it go on")
		}
	})
}

func TestALeaderOutlastsTheHostButNotAFreeze(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestReplica()
		own := lead(t, r)
		for range 1000 {
			time.Sleep(retryPeriod)
			own.failedToRenew(io.EOF)
		}
		if !speaks(own)() || r.Ready(t.Context()) == nil {
			t.Error("without the host it should answer, and not be ready")
		}
		time.Sleep(leaseDuration)
		own.failedToRenew(context.DeadlineExceeded) // the attempt in which it was frozen
		heard := speaks(own)
		if heard() {
			t.Error("it answers after a freeze")
		}
		if own.end(); heard() {
			t.Error("what was held back is sent once it is deposed")
		}
	})
}

func TestTasksStopWithoutRenewalsAndNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs, running, active atomic.Int64
		own := lead(t, newTestReplica())
		tasks := shift{tasks: []func(context.Context){func(ctx context.Context) {
			if runs.Add(1); running.Add(1) > 1 {
				t.Error("two runs overlap")
			}
			active.Add(1)
			<-ctx.Done()
			active.Add(-1)
			time.Sleep(time.Second)
			running.Add(-1)
		}}}
		expect := func(after time.Duration, wantRuns, wantActive int64) {
			t.Helper()
			time.Sleep(after)
			if synctest.Wait(); runs.Load() != wantRuns || active.Load() != wantActive {
				t.Errorf("%d runs have begun and %d are active, want %d and %d", runs.Load(), active.Load(), wantRuns, wantActive)
			}
		}
		for range 10 {
			tasks.extend(own, time.Now().Add(renewDeadline))
			expect(retryPeriod, 1, 1)
		}
		expect(renewDeadline-retryPeriod, 1, 0)
		tasks.extend(own, time.Now().Add(renewDeadline))
		expect(0, 1, 0)
		expect(retryPeriod, 2, 1)
		<-tasks.stop()
		expect(0, 2, 0)
	})
}

func TestWhoMayTakeTheLeaseWhen(t *testing.T) {
	held, free := record{holder: "other", duration: time.Minute, reserved: 1}, record{reserved: 1}
	for name, c := range map[string]struct {
		found      record
		cold       bool
		hostIsBack time.Duration
		want       time.Duration
	}{
		"free":                          {found: free},
		"free, for a cold replica":      {found: free, cold: true, want: retryPeriod},
		"never seen":                    {want: retryPeriod},
		"held, by the holder's setting": {found: held, want: time.Minute},
		"held, for a cold replica":      {found: held, cold: true, want: time.Minute + retryPeriod},
		"held, after the host was away": {found: held, hostIsBack: time.Hour, want: time.Hour + renewDeadline},
	} {
		synctest.Test(t, func(t *testing.T) {
			e, now := newElection(newTestReplica(), nil), time.Now()
			e.warm.Store(!c.cold)
			c.found.renewed = now.Add(-24 * time.Hour) // by the holder's clock, which counts for nothing
			if e.observe(c.found); c.hostIsBack > 0 {
				e.failed = now.Add(c.hostIsBack)
			}
			if got := e.turn().Sub(now); got != c.want {
				t.Errorf("%s: it waits %s, want %s", name, got, c.want)
			}
		})
	}
}

func TestAWinnerThatMissedTheAnswerStillKnowsWhatToCatchUpWith(t *testing.T) {
	e, progress := newElection(newTestReplica(), nil), ingest.Marks{"/v1/pods/": {"m1": 7}}
	e.observe(record{releasedBy: "other", progress: progress})
	if e.observe(record{holder: e.identity}); !reflect.DeepEqual(e.known.progress, progress) {
		t.Errorf("it would catch up with %v", e.known.progress)
	}
}

func TestALeaseKeepsItsRecordAndOthersAnnotations(t *testing.T) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"team": "sre"}}}
	marks := ingest.Marks{"apps/v1/deployments/": {"m1": 7}}
	full := record{reserved: maxReservation, addresses: map[string]string{"https": "[::1]:8443"}, demands: marks, releasedBy: "a", progress: marks}
	if full.annotate(lease); !reflect.DeepEqual(readRecord(t.Context(), lease), full) {
		t.Errorf("the record is written as %v", lease.Annotations)
	}
	record{reserved: 5, demands: ingest.Marks{}}.annotate(lease)
	if want := map[string]string{"team": "sre", "fleetlens.io/reserved-version": "5"}; !reflect.DeepEqual(lease.Annotations, want) {
		t.Errorf("the annotations are %v", lease.Annotations)
	}
	for _, text := range []string{"", "soon", "9000000000000001", "1e400"} {
		if lease.Annotations["fleetlens.io/reserved-version"] = text; readRecord(t.Context(), lease).reserved != 0 {
			t.Errorf("%q is taken for a reservation", text)
		}
	}
}

// answer gives a replica a listener that replies with its name, and the first word that it reads.
func answer(t *testing.T, r *Replica, name string) (*listener, map[string]string) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := r.Share("echo", socket).(*listener)
	t.Cleanup(func() { _ = l.Close() })
	go l.run(t.Context())
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			word, _ := io.ReadAll(c)
			_, _ = fmt.Fprint(c, name, " ", string(word))
			_ = c.Close()
		}
	}()
	return l, map[string]string{"echo": socket.Addr().String()}
}

func TestAConnectionIsHeldForALeaderAndPassedOnlyOnce(t *testing.T) {
	a, b, c := newTestReplica(), newTestReplica(), newTestReplica()
	first, _ := answer(t, a, "a")
	_, atB := answer(t, b, "b")
	_, atC := answer(t, c, "c")
	lead(t, c)
	b.view.Store(&view{record: record{holder: c.identity, addresses: atC}})
	outdated := &view{record: record{holder: b.identity, addresses: atB}}
	a.view.Store(outdated)

	client, err := net.Dial("tcp", first.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := io.WriteString(client, "hello"); errors.Join(err, client.(*net.TCPConn).CloseWrite()) != nil {
		t.Fatal(err)
	}
	if second, err := first.dial(t.Context(), outdated, greetingPass, newToken()); err == nil {
		t.Error("a follower takes a connection that has been passed already", second.Close())
	}
	a.view.Store(b.view.Load())
	a.changed.Notify()
	if reply, err := io.ReadAll(client); string(reply) != "c hello" {
		t.Errorf("the reply is %q, %v", reply, err)
	}
}
