package fleet

import "testing"

func TestAMemberThatCannotSayIsNotTakenToRefuse(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.m1.Authorize(nobody)
		r.m2.Intercept(sheddings["504 to reviews"])
		for i, wantSure := range []bool{true, false} {
			m := r.Members()[i]
			if streams, isSure := r.Listable(t.Context(), m, r.caller("ann", "all").Identity); len(streams) > 0 || isSure != wantSure {
				t.Errorf("%s: got %d streams, and sure is %t", m.Name, len(streams), isSure)
			}
		}
	})
}
