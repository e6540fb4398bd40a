package fleet

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/history"
)

func TestTheZeroTimeIsNotTakenForThePresent(t *testing.T) {
	options := Options{}
	options.Ingester.History = history.New(history.Options{Dir: t.TempDir()}) // it is never opened
	c := &Caller{fleet: New(options)}
	if err := c.LookBack(time.Time{}); !apierrors.IsBadRequest(err) {
		t.Errorf("got %v, and a caller who looks at %s", err, c.Now())
	}
}
