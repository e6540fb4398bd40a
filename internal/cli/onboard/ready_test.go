package onboard

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned/fake"
)

func TestAServerThatNeverReportsIsToldApartFromAFailedRequest(t *testing.T) {
	host := &Target{fleet: fake.NewSimpleClientset(&fleetv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "m1"}})}
	for name, want := range map[string]string{"m1": "has not reported on it in 500ms\n", "gone": `"gone" not found`} {
		join := &Join{Host: host, Name: name, Timeout: 500 * time.Millisecond}
		if err := join.awaitReady(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
