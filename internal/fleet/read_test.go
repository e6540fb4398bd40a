package fleet

import (
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/test/fakemember"
)

const everything = "m1@m1=1 m2@m2=1 shared@m1=1 shared@m2=1"

func down(fakemember.Request) error { return fakemember.Refusal(http.StatusBadGateway) }

func TestAListHasWhatEachMemberAllows(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.wantList("ann", everything, "")
		r.m2.Authorize(nobody)
		r.wantList("bob", "m1@m1=1 shared@m1=1", "clusters where you may not list configmaps in namespace ns are left out")
		r.m1.Authorize(nobody)
		c := r.caller("cy", "all")
		if _, err := c.List(t.Context(), r.read(c, "ns"), 0); !apierrors.IsForbidden(err) {
			t.Errorf("a list that no member allows: %v", err)
		}
	})
}

func TestADeadMemberIsServedOnlyToThoseItRecentlyAllowed(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.wantList("ann", everything, "")
		r.m2.Intercept(down)
		pass(time.Minute)
		r.wantList("ann", everything, "the data of cluster m2 is 60s old")
		r.wantList("bob", "m1@m1=1 shared@m1=1", "cluster m2 is left out")
		pass(5 * time.Minute)
		r.wantList("ann", "m1@m1=1 shared@m1=1", "cluster m2 is left out")
		r.m2.Intercept(nil)
		pass(30 * time.Second)
		r.wantList("ann", everything, "")
	})
}

func TestAWatchHasOnlyTheChangesOfMembersThatAllowIt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.m2.Authorize(nobody)
		w := r.watch("bob", "ns", 0)
		r.m2.Put("ns/m2", "2")
		r.m1.Put("ns/m1", "2")
		r.m1.Put("other/m1", "2")
		r.m1.Delete("ns/shared")
		pass(time.Hour)
		w.wantOpen(t, "MODIFIED m1@m1=2", "DELETED shared@m1=")
	})
}

func TestAChangeOfRightsEndsWatchesAndPages(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		version := r.wantList("ann", everything, "").Version()
		w := r.watch("ann", "ns", version)
		r.m2.Authorize(nobody)
		pass(access.Lifetime + time.Second)
		c := r.caller("ann", "all")
		_, pageErr := c.List(t.Context(), r.read(c, "ns"), version)
		for what, err := range map[string]error{"the open watch": w.err, "a resumed watch": r.watch("ann", "ns", version).err, "a later page": pageErr} {
			if !apierrors.IsResourceExpired(err) {
				t.Errorf("%s got %v, want a 410", what, err)
			}
		}
		r.watch("ann", "ns", r.wantList("ann", "m1@m1=1 shared@m1=1", "left out").Version()).wantOpen(t)
	})
}

func TestLocateNeverGuesses(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		want := func(name string, intent Intent, outcome string) {
			t.Helper()
			c := r.caller("ann", "all")
			object, err := c.Locate(t.Context(), r.read(c, "ns").Resource, "ns", name, intent)
			if err == nil && object.Member.Name != outcome || err != nil && !strings.HasSuffix(strings.Split(err.Error(), " (")[0], outcome) {
				t.Errorf("%s with intent %d: got %+v and %v, want %s", name, intent, object, err, outcome)
			}
		}
		want("m2", ToChange, "m2")
		want("shared@m1", ToChange, "m1")
		want("shared", ToChange, "name one of shared@m1, shared@m2; to act on every copy, select them with -l in the context qualified")
		want("none", ToRead, "not found")

		r.m2.Intercept(down)
		pass(10 * time.Minute)
		want("m1", ToRead, "m1")
		want("m1", ToChange, "name the one you mean, such as m1@m1")
		want("none", ToRead, "may be in a cluster that cannot answer")
	})
}
