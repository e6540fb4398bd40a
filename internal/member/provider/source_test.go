package provider

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"fleetlens.io/fleetlens/internal/member"
)

// rig is a source whose plugin gives t1, t2 and so on, each for an hour, and a member that answers with a status.
type rig struct {
	source
	runs, status atomic.Int32
	takes        atomic.Int64
	isBroken     atomic.Bool
}

func newRig() *rig {
	r := &rig{}
	r.status.Store(http.StatusOK)
	r.takes.Store(int64(time.Second))
	r.run = func() (credential, error) {
		n := r.runs.Add(1)
		time.Sleep(time.Duration(r.takes.Load()))
		if r.isBroken.Load() {
			return credential{}, errors.New("exit status 1")
		}
		return credential{token: fmt.Sprint("t", n), expires: time.Now().Add(time.Hour)}, nil
	}
	return r
}

// want sends a request, and checks its token or its error, and how long it waited.
func (r *rig) want(t *testing.T, text string, wait time.Duration) {
	t.Helper()
	var got string
	began := time.Now()
	resp, err := r.transport(member.RoundTripper(func(req *http.Request) (*http.Response, error) {
		got = req.Header.Get("Authorization")
		return &http.Response{StatusCode: int(r.status.Load()), Body: http.NoBody}, nil
	})).RoundTrip(member.NewRequest(t.Context(), http.MethodGet, "/", nil, nil))
	if err == nil {
		_ = resp.Body.Close()
	} else if problem, ok := errors.AsType[*member.Problem](err); ok && problem.Reason == member.ReasonProviderFailed && errors.Is(err, member.ErrNotSent) {
		got = problem.Message
	}
	if !strings.HasSuffix(got, text) || time.Since(began) != wait {
		t.Errorf("got %q (%v) after %s, want %q after %s", got, err, time.Since(began), text, wait)
	}
}

func TestATokenIsReplacedAheadOfTimeAndOutlastsAFailingPlugin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.want(t, "Bearer t1", time.Second)
		time.Sleep(31 * time.Minute)
		r.want(t, "Bearer t1", 0)
		time.Sleep(2 * time.Second)
		r.want(t, "Bearer t2", 0)

		r.isBroken.Store(true)
		time.Sleep(59 * time.Minute)
		r.want(t, "Bearer t2", 0)
		time.Sleep(time.Minute)
		r.want(t, "has failed: exit status 1", 0)
		r.isBroken.Store(false)
		time.Sleep(2 * time.Second)
		r.want(t, "Bearer t4", 0)
	})
}

func TestAPluginThatHangsHoldsNoRequestForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.takes.Store(int64(20 * time.Second))
		r.want(t, "no token in 8s", patience)
		r.want(t, "no token in 8s", patience)
		r.want(t, "Bearer t1", 4*time.Second)
	})
}

func TestAMemberThatRefusesEveryTokenCannotKeepThePluginRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.status.Store(http.StatusUnauthorized)
		r.want(t, "Bearer t1", time.Second)
		for range 600 {
			r.want(t, "", 0)
			time.Sleep(100 * time.Millisecond)
		}
		if runs := r.runs.Load(); runs != 6 {
			t.Errorf("the plugin ran %d times in a minute, want 6", runs)
		}
	})
}
