package fleet

import (
	"context"
	"slices"
	"sync"

	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member/access"
)

// A kubeconfig's context may have rights in its own namespace only. Where it is refused all namespaces, a read is
// confined to those of its member's Spec.Namespaces that it is not refused, with a Warning.

func (r Read) mayConfine(state *MemberState) bool {
	return state.Answer == access.Refused && r.Namespace == "" && r.Resource.Namespaced && len(state.Member.Spec().Namespaces) > 0
}

// confine works out a refused member's state again, from that of each of its own namespaces.
func (c *Caller) confine(ctx context.Context, s check, state *MemberState, q access.Question) {
	namespaces := state.Member.Spec().Namespaces
	parts := make([]MemberState, len(namespaces))
	var asking sync.WaitGroup
	for i, namespace := range namespaces {
		s, q := s, q
		s.Namespace, q.Namespace, parts[i].Member = namespace, namespace, state.Member
		asking.Go(func() { c.settle(ctx, s, &parts[i], q) })
	}
	asking.Wait()
	whole := MemberState{Member: state.Member, State: ingest.State{Mode: state.Mode, Synced: true}, Verdict: state.Verdict, confined: true}
	for i, part := range parts {
		if part.Answer == access.Unknown {
			state.Verdict = access.Verdict{Reason: part.Reason, Expires: part.Expires}
			return
		}
		if part.Answer == access.Allowed {
			whole.Include(part.State)
			whole.Only, whole.Answer = append(whole.Only, namespaces[i]), access.Allowed
		}
		if part.Expires.Before(whole.Expires) {
			whole.Expires = part.Expires
		}
	}
	if whole.Answer == access.Allowed {
		*state = whole
	}
}

// confinements returns, by member, the namespaces to which a read is confined.
func confinements(states []MemberState) map[uint64][]string {
	var all map[uint64][]string
	for i := range states {
		if state := &states[i]; state.confined {
			if all == nil {
				all = map[uint64][]string{}
			}
			all[state.Member.ID] = state.Only
		}
	}
	return all
}

// isConfinedAlike reports whether each member that answers is confined to the same namespaces as before.
func isConfinedAlike(before, now []MemberState) bool {
	was, is := confinements(before), confinements(now)
	return was == nil && is == nil || !slices.ContainsFunc(before, func(s MemberState) bool {
		return s.Answers() && !slices.Equal(was[s.Member.ID], is[s.Member.ID])
	})
}
