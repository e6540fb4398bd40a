package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"fleetlens.io/fleetlens/internal/member"
)

// A server that is shared answers at once with what it has. One that a person has just started has nothing yet, so it
// waits for each member for as long as that makes progress.
const (
	// loginSilence is how long credential plugins are waited for, since any last let its member in. They are slow when
	// many run at once, but one may also be waiting for a login in a browser.
	loginSilence = 15 * time.Second
	// listSilence is how long a member that is ready may bring nothing.
	listSilence = 20 * time.Second
	// shortWait is what a request still gives a member that has used up its time on another.
	shortWait = 2 * time.Second
	// reviewWait is the time limit of an access review.
	reviewWait      = 10 * time.Second
	recheckInterval = 100 * time.Millisecond
)

// Personal are the options of a fleet that serves one person, with their own credentials.
type Personal struct {
	// Wait, if set, bounds the wait for a member to connect, and that for its lists. Silence is then no reason
	// to give up sooner, unless the member fails its health check.
	Wait time.Duration
	// DiscoveryFolder, if set, is where the members' discovery is kept between runs.
	DiscoveryFolder string
	// Waiting is called with true when requests start to wait for members, and with false before the last one goes on.
	Waiting func(bool)
	// Partial is called for each answer that is partial or stale.
	Partial func()
	// PartialDiscovery is called whenever a client is told of the fleet's APIs without some member's.
	PartialDiscovery func()
}

// waits counts the requests that wait for members.
type waits struct {
	mu    sync.Mutex
	count int
	ended time.Time
}

func (f *Fleet) beginWait() (end func()) {
	w, tell := &f.waits, f.options.Personal.Waiting
	w.mu.Lock()
	defer w.mu.Unlock()
	w.count++
	if w.count == 1 && tell != nil {
		tell(true)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.count--
		w.ended = time.Now()
		if w.count == 0 && tell != nil {
			tell(false)
		}
	}
}

// WaitedAfter reports whether a personal fleet has had a request wait for members at any time after t.
func (f *Fleet) WaitedAfter(t time.Time) bool {
	f.waits.mu.Lock()
	defer f.waits.mu.Unlock()
	return f.waits.count > 0 || f.waits.ended.After(t)
}

// waitUntil waits until done is true, or until a deadline that moves with the member's progress.
func (f *Fleet) waitUntil(ctx context.Context, m *member.Member, done func() bool, deadline func() time.Time) {
	isOver := func() bool {
		return done() || ctx.Err() != nil || !time.Now().Before(deadline()) || member.Find(f.Members(), m.Name) != m
	}
	if isOver() {
		return
	}
	defer f.beginWait()()
	for !isOver() {
		moment, cancel := context.WithTimeout(ctx, recheckInterval)
		m.Wait(moment, done)
		cancel()
	}
}

// bound brings a deadline within Wait from a start.
func (p *Personal) bound(deadline, start time.Time) time.Time {
	if limit := start.Add(p.Wait); p.Wait > 0 && limit.Before(deadline) {
		return limit
	}
	return deadline
}

// connectDeadline returns when to give up on a member that has no catalog yet.
func (f *Fleet) connectDeadline(m *member.Member) (deadline time.Time) {
	p, health, activity := f.options.Personal, m.Health(), m.Activity()
	switch {
	case health.Ready():
		deadline = health.ReadySince.Add(listSilence)
	case health.Problem.Reason == member.ReasonDuplicate: // it is about to leave, and its rights to go to another
		deadline = health.Probed.Add(connectGrace)
	case activity.LoggingIn:
		progress := activity.Woken
		for _, other := range f.Members() {
			progress = latest(progress, other.Health().ReadySince)
		}
		deadline = progress.Add(max(loginSilence, p.Wait))
	case health.Connecting(), health.Problem.Reason == member.ReasonLoginRequired && activity.LoggedIn.After(health.Probed):
		deadline = latest(activity.Heard, activity.LoggedIn).Add(max(connectGrace, p.Wait))
	}
	return p.bound(deadline, activity.Woken)
}

// whyConnecting says what a personal fleet has given up waiting for, or "" if a member has another problem.
func (c *Caller) whyConnecting(m *member.Member) string {
	switch {
	case !c.IsPersonal() || !m.Health().Connecting():
		return ""
	case m.Activity().LoggingIn:
		return "its credential plugin has not finished: give it longer with --wait"
	}
	return "it has not answered yet: give it longer with --wait"
}

// listDeadline returns when to give up on a member's list that has been waited for since a time.
func (p *Personal) listDeadline(m *member.Member, since time.Time) time.Time {
	activity, busySince := m.Activity(), since
	if activity.Lists > 0 {
		busySince = activity.ListingSince
	}
	deadline := p.bound(latest(busySince, activity.Listed).Add(max(listSilence, p.Wait)), busySince)
	return latest(deadline, p.bound(since.Add(shortWait), since))
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// whileProgressing returns a context for a request to a member. It ends when a list would no longer be waited for.
func (f *Fleet) whileProgressing(ctx context.Context, m *member.Member) (context.Context, func()) {
	p, since := f.options.Personal, time.Now()
	ctx, cancel := context.WithCancelCause(ctx)
	endWait, endList := f.beginWait(), m.BeginList()
	go func() {
		for member.Pause(ctx, time.Until(p.listDeadline(m, since)), nil) {
			if !time.Now().Before(p.listDeadline(m, since)) {
				cancel(member.Problemf("Slow", "its list has not ended after %s: give it longer with --wait", time.Since(since).Round(time.Second/10)))
			}
		}
	}()
	return ctx, func() { cancel(nil); endList(); endWait() }
}

// IsPersonal reports whether the fleet serves one person.
func (c *Caller) IsPersonal() bool { return c.fleet.options.Personal != nil }

// Reach must come before a request uses a caller. In a personal fleet it contacts the members that the request picks,
// or all for nil, and waits for them. Some may turn out to be one cluster, so it then opens the scope again.
func (c *Caller) Reach(ctx context.Context, picks func(*member.Member) bool) error {
	f := c.fleet
	if !c.IsPersonal() {
		return nil
	}
	picked := func() []*member.Member {
		return slices.DeleteFunc(slices.Clone(c.Members), func(m *member.Member) bool { return picks != nil && !picks(m) })
	}
	var waiting sync.WaitGroup
	wanted := picked()
	for _, m := range f.Members() {
		if !slices.ContainsFunc(wanted, func(w *member.Member) bool {
			return w == m || w.Spec().Address != "" && w.Spec().Address == m.Spec().Address
		}) {
			continue
		}
		if catalog, _ := f.directory.Catalog(m); catalog == nil {
			m.Wake()
			waiting.Go(func() { c.awaitCatalog(ctx, m) })
		}
	}
	waiting.Wait()
	now, err := f.open(c.Scope.Name, c.Identity)
	if err != nil {
		return err
	}
	if now.at = c.at; c.IsPast() {
		now.Direct = nil
	}
	*c = *now
	if some := picked(); len(some) > 0 && len(some) < len(c.Members) {
		c.picked = some
	}
	return nil
}

// described returns the members whose APIs a request goes by.
func (c *Caller) described() []*member.Member {
	if c.picked != nil {
		return c.picked
	}
	return c.Members
}

// WarnPartial is Warn for what makes an answer partial or stale.
func (c *Caller) WarnPartial(ctx context.Context, warnings ...string) {
	if len(warnings) > 0 {
		c.NotePartial()
		Warn(ctx, warnings...)
	}
}

// NotePartial tells a personal fleet's owner that an answer is partial or stale.
func (c *Caller) NotePartial() {
	if p := c.fleet.options.Personal; p != nil && p.Partial != nil {
		p.Partial()
	}
}

// Undiscovered has a Warning for each member of a personal fleet whose APIs are not known. It is for discovery's replies.
func (c *Caller) Undiscovered() (warnings []string) {
	for _, m := range c.described() {
		if c.IsPersonal() && c.CatalogOf(m) == nil {
			warnings = append(warnings, (&MemberState{Member: m}).leftOut(c.WhyUndiscovered(m)))
		}
	}
	if p := c.fleet.options.Personal; len(warnings) > 0 && p.PartialDiscovery != nil {
		p.PartialDiscovery()
	}
	return warnings
}

// Aliases returns, for each name that a member had until it turned out to be another's cluster, that other's name.
func (c *Caller) Aliases() map[string]string { return *c.fleet.aliases.Load() }

// Loading is how far a personal fleet has come with the members that it has contacted.
type Loading struct {
	Members int
	Objects int64
	// Busy has the name of each member that is not done, and what it is doing.
	Busy [][2]string
}

// Loading returns how far a personal fleet has come.
func (f *Fleet) Loading() (p Loading) {
	for _, m := range f.Members() {
		activity := m.Activity()
		if activity.Woken.IsZero() {
			continue
		}
		p.Members, p.Objects = p.Members+1, p.Objects+activity.Objects
		catalog, _ := f.directory.Catalog(m)
		switch connecting := catalog == nil && time.Now().Before(f.connectDeadline(m)); {
		case connecting && activity.LoggingIn:
			p.Busy = append(p.Busy, [2]string{m.Name, "logging in"})
		case connecting:
			p.Busy = append(p.Busy, [2]string{m.Name, "connecting"})
		case activity.Lists > 0:
			p.Busy = append(p.Busy, [2]string{m.Name, "listing"})
		}
	}
	return p
}
