package table

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

func TestAgesReadAsKubernetesWritesThem(t *testing.T) {
	for _, unit := range []time.Duration{time.Second, time.Minute, time.Hour, day} {
		for n := range 4000 {
			for _, off := range []time.Duration{-2 * time.Second, -time.Millisecond, 0, time.Millisecond} {
				age := time.Duration(n)*unit + off
				if got, want := string(appendAge(nil, age)), duration.HumanDuration(age); got != want {
					t.Fatalf("%v: got %s, want %s", age, got, want)
				}
			}
		}
	}
}
