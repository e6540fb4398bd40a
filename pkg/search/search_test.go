package search

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func create(ctx context.Context, s *storage, name string) error {
	_, err := s.Create(apirequest.WithUser(ctx, &user.DefaultInfo{Name: name}), &searchv1alpha1.Query{}, nil, nil)
	return err
}

func TestAUsersQueriesWaitTheirTurnUntilTheyTimeOutOrAreTooMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &storage{fleet: fleet.New(fleet.Options{})}
		for range maxRunning {
			if _, err := s.limiter.await(t.Context(), "alice"); err != nil {
				t.Fatal(err)
			}
		}
		waiting := make(chan error)
		for range maxPending - maxRunning {
			go func() { waiting <- create(t.Context(), s, "alice") }()
		}
		synctest.Wait()
		if err := create(t.Context(), s, "alice"); !apierrors.IsTooManyRequests(err) {
			t.Errorf("one more: %v", err)
		}
		if _, err := s.limiter.await(t.Context(), "bob"); err != nil {
			t.Errorf("another user: %v", err)
		}
		for range maxPending - maxRunning {
			if err := <-waiting; !apierrors.IsTimeout(err) || !strings.Contains(err.Error(), "a query may take 30s") {
				t.Errorf("one that waited: %v", err)
			}
		}
		if pending := s.limiter.queues["alice"].pending; pending != maxRunning {
			t.Errorf("%d queries are still counted", pending)
		}
	})
}

func TestIdlePointsInTimeAreBoundedAtTheCostOfWhoeverHasMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p points
		modest := newPoint(opensearch.Point{}, "modest", 1)
		p.add("modest", modest)
		for i := range 3 * maxPoints {
			name := strconv.Itoa(i % 10)
			if surplus := p.add(name, newPoint(opensearch.Point{}, name, 1)); surplus == modest || len(p.idle) > maxPoints {
				t.Fatalf("%d points are kept, and %v had to go", len(p.idle), surplus)
			}
		}
		if p.take(modest.handle, "other", 1) != nil || p.take(modest.handle, "modest", 2) != nil || p.take(modest.handle, "modest", 1) != modest {
			t.Error("a point is not for its own caller and query alone")
		}
		p.add("modest", modest)
		if time.Sleep(opensearch.KeepAlive + time.Second); p.take(modest.handle, "modest", 1) != nil || len(p.idle) > 0 {
			t.Error("points outlive OpenSearch's own")
		}
	})
}
