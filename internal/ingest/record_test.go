package ingest

import (
	"testing"
	"testing/synctest"
	"time"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/history"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/fakemember"
)

// newRecordingRig caches m1's ConfigMaps in namespace a for good, and the others on demand.
func newRecordingRig(t *testing.T, fake *fakemember.Member) *rig {
	options, stopped := DefaultOptions(), make(chan struct{})
	options.History = history.New(history.Options{Dir: t.TempDir(), Retention: time.Hour, Size: 1 << 30})
	go func() { defer close(stopped); options.History.Run(t.Context()) }()
	t.Cleanup(func() { <-stopped })
	r := newRig(t, options, fake)
	options.History.Identify(r.member("m1").ID, history.Identity{Name: "m1"})
	r.SetRules([]config.Rule{{Selectors: []fleetv1alpha1.ResourceSelector{
		{APIVersion: "v1", Kind: "ConfigMap", Namespace: "a"}, {APIVersion: "v1", Kind: "ConfigMap", OnDemand: true},
	}}})
	time.Sleep(time.Second)
	return r
}

// isRecording reports whether the history takes namespace a to be recorded now.
func (r *rig) isRecording() bool {
	r.t.Helper()
	time.Sleep(time.Second)
	coverage, err := r.options.History.Coverage(r.t.Context(), []uint64{r.member("m1").ID}, configMaps.GVR)
	if err != nil || len(coverage.Streams) != 1 {
		r.t.Fatalf("the history has %+v: %v", coverage, err)
	}
	return len(coverage.Streams[0].Gaps("a", time.Now(), time.Now())) == 0
}

func TestANamespaceStaysRecordedWhileAllAreCachedOnDemand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakeWith("m1", "a/x", "b/x")
		r := newRecordingRig(t, fake)
		r.ask("ann", "m1", "")
		r.wantCached("a/x@m1", "b/x@m1")
		fake.Put("a/new", "1")
		fake.Put("b/new", "1")
		if isRecording := r.isRecording(); !isRecording || r.options.History.Stats().Recorded != 1 {
			t.Errorf("recording is %v, with %+v; want the one change in namespace a", isRecording, r.options.History.Stats())
		}
	})
}

func TestAStreamThatHasBeenStoppedIsNotRecordedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecordingRig(t, fakeWith("m1", "a/x"))
		s := r.feed(r.member("m1")).streamsOf(configMaps.GVR)["a"]
		s.stop() // as a cluster-wide stream does, while reconcile still has it
		s.setRecorded([]string{"a"})
		if r.isRecording() {
			t.Error("the history has no gap")
		}
	})
}
