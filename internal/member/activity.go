package member

import (
	"context"
	"crypto/tls"
	"net/http/httptrace"
	"sync"
	"time"
)

// Activity is what a member is busy with, by which one that is slow can be told from one that is dead.
type Activity struct {
	// Woken is when it was first contacted, or zero while it is Asleep.
	Woken time.Time
	// Heard is when a probe last got a step further with it.
	Heard time.Time
	// LoggingIn is set while a request waits for its credential plugin, and LoggedIn is when that last ended.
	LoggingIn bool
	LoggedIn  time.Time
	// Lists counts its lists that are under way. There has been one since ListingSince, and Listed is when one last
	// brought an object.
	Lists                int
	ListingSince, Listed time.Time
	// Objects counts what all its lists have brought.
	Objects int64
}

type activity struct {
	mu  sync.Mutex
	now Activity
}

func (a *activity) update(change func(*Activity)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.now)
}

// Activity returns what the member is busy with.
func (m *Member) Activity() (now Activity) {
	m.activity.update(func(a *Activity) { now = *a })
	if t := m.settings.Load().transports; t != nil && t.plugin != nil {
		now.LoggingIn, now.LoggedIn = t.plugin.state()
	}
	return now
}

// Wake has a member that is Asleep contacted from now on.
func (m *Member) Wake() {
	m.activity.update(func(a *Activity) {
		if a.Woken.IsZero() {
			a.Woken, a.Heard = time.Now(), time.Now()
			close(m.awake)
		}
	})
}

// BeginList notes that a list is under way, until end is called.
func (m *Member) BeginList() (end func()) {
	m.activity.update(func(a *Activity) {
		if a.Lists == 0 {
			a.ListingSince = time.Now()
		}
		a.Lists++
	})
	return func() { m.activity.update(func(a *Activity) { a.Lists-- }) }
}

// NoteListed notes that a list has brought an object.
func (m *Member) NoteListed() {
	m.activity.update(func(a *Activity) { a.Objects, a.Listed = a.Objects+1, time.Now() })
}

// listening returns a context whose requests note each step that they get further.
func (m *Member) listening(ctx context.Context) context.Context {
	heard := func(err error) {
		if err == nil {
			m.activity.update(func(a *Activity) { a.Heard = time.Now() })
		}
	}
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		ConnectDone:          func(_, _ string, err error) { heard(err) },
		TLSHandshakeDone:     func(_ tls.ConnectionState, err error) { heard(err) },
		GotFirstResponseByte: func() { heard(nil) },
	})
}
