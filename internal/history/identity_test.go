package history

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/test/fakemember"
)

func TestAMemberThatFailsToSayWhoItIsStaysUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answers atomic.Bool
		fake, r := fakemember.New("m1"), New(Options{})
		fake.Intercept(func(req fakemember.Request) error {
			if req.Resource == "namespaces" && !answers.Load() {
				return errors.New("etcd is busy")
			}
			return nil
		})
		inventory := member.NewInventory(r.Follow)
		inventory.Apply(t.Context(), []member.Spec{fake.Serve(t)})
		ids := []uint64{inventory.Members()[0].ID}
		time.Sleep(time.Minute)
		if unknown := r.Sync(t.Context(), time.Time{}, ids); !slices.Equal(unknown, ids) {
			t.Errorf("while it fails, the unknown members are %v", unknown)
		}
		answers.Store(true)
		time.Sleep(2 * time.Minute)
		if unknown := r.Sync(t.Context(), time.Time{}, ids); len(unknown) > 0 {
			t.Errorf("once it has answered, the unknown members are %v", unknown)
		}
	})
}
