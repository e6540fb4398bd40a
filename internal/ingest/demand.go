package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
)

const (
	// These bound one member's on-demand streams: those that one user has started, and all.
	maxDemandsPerUser, maxDemands = 512, 2048
	// inUse is how long after it was asked for a stream is safe from being pushed out. Open watches ask again sooner.
	inUse = time.Minute
)

// LimitError says that there is no room for what a caller has asked to have cached.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// demand is a wish for one stream.
type demand struct {
	// user is the one who asked first, or "" for another replica.
	user string
	// asked is when anyone last did.
	asked time.Time
}

// Demand notes that a user who may read it has asked for a member's resource. Unless a rule selects that on demand,
// it does nothing. The error is a LimitError.
func (r *Ingester) Demand(user string, m *member.Member, resource *discovery.Resource, namespace string) (err error) {
	catalog, _ := r.directory.Catalog(m)
	own, f := catalog.Lookup(resource.GVR), r.feed(m)
	if own == nil || f == nil {
		return nil
	}
	c := cover(*r.rules.Load(), m.Spec(), own)
	for _, namespace := range c.answering(namespace) {
		if !includes(c.always, namespace) {
			err = cmp.Or(err, f.demand(user, target{own.GVR, namespace}))
		}
	}
	return err
}

func (f *feed) demand(user string, t target) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if d, known := f.demands[t]; known {
		f.demands[t] = demand{d.user, time.Now()}
		return nil
	}
	var err error
	if user != "" && !f.makePlace(maxDemandsPerUser, func(d demand) bool { return d.user == user }) {
		err = LimitError(fmt.Sprintf("you already use %d of its resources and namespaces on demand, which is the limit for one user", maxDemandsPerUser))
	} else if !f.makePlace(maxDemands, func(demand) bool { return true }) {
		err = LimitError(fmt.Sprintf("%d of its resources and namespaces are already in use on demand, which is the limit", maxDemands))
	}
	if err == nil {
		f.demands[t] = demand{user, time.Now()}
		f.member.Notify()
		return nil
	}
	// A cluster-wide stream serves every namespace, for as long as it is asked for.
	wide := target{t.gvr, ""}
	if d, known := f.demands[wide]; known {
		f.demands[wide] = demand{d.user, time.Now()}
		return nil
	}
	return fmt.Errorf("%w: ask for all namespaces at once, or select it without onDemand", err)
}

// makePlace reports whether fewer than limit demands count, if need be by dropping the one that has been idle longest.
func (f *feed) makePlace(limit int, counts func(demand) bool) bool {
	if len(f.demands) < limit {
		return true
	}
	count, oldest, asked := 0, target{}, time.Now()
	for t, d := range f.demands {
		if !counts(d) {
			continue
		}
		count++
		if d.asked.Before(asked) {
			oldest, asked = t, d.asked
		}
	}
	if count >= limit && time.Since(asked) > inUse {
		delete(f.demands, oldest)
		count--
	}
	return count < limit
}

// withdraw drops the demands that match.
func (f *feed) withdraw(matches func(target, demand) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := len(f.demands)
	maps.DeleteFunc(f.demands, matches)
	if len(f.demands) < before {
		f.member.Notify()
	}
}
