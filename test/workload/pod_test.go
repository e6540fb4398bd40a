package workload

import (
	"bytes"
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPodsAreWhatTheySayAndOfTheStatedSize(t *testing.T) {
	total, uids := 0, map[string]bool{}
	for i := range templateCount {
		p := Pod{Member: i % 3, Index: i*PodsPerApp + i%PodsPerApp, Change: 7}
		data := p.AppendJSON(nil)
		var pod corev1.Pod
		if err := json.Unmarshal(data, &pod); err != nil {
			t.Fatalf("%v in %s", err, data)
		}
		got := [...]string{pod.Namespace, pod.Name, string(pod.UID), pod.Labels[AppLabel], pod.Spec.NodeName, pod.Annotations[ChangeAnnotation], pod.ResourceVersion}
		if want := [...]string{p.Namespace(), p.Name(), p.UID(), p.App(), p.Node(), "7", "8"}; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		if n := bytes.Count(data, []byte(Marker)); n != 1 {
			t.Fatalf("the marker occurs %d times in %s", n, data)
		}
		total, uids[p.UID()] = total+len(data), true
	}
	if len(uids) != templateCount {
		t.Errorf("%d pods have %d UIDs", templateCount, len(uids))
	}
	if mean := total / templateCount; mean < 6200 || mean > 6400 {
		t.Errorf("a pod has %d bytes on average, want about 6,300", mean)
	}
}
