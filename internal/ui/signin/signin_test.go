package signin

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestClaimsAreReadAsKubeAPIServerReadsThem(t *testing.T) {
	o := Options{Impersonate: true, UsernameClaim: "email", GroupsClaim: "groups", UsernamePrefix: "oidc:", GroupsPrefix: "team:", RequiredClaims: map[string]string{"hd": "x"}}
	for more, want := range map[string]string{
		`"name": "no groups"`:                                `{oidc:a@x []}`,
		`"groups": null`:                                     `{oidc:a@x []}`,
		`"groups": "sre"`:                                    `{oidc:a@x [team:sre]}`,
		`"groups": ["sre", "system:masters"]`:                `{oidc:a@x [team:sre team:system:masters]}`,
		`"email": "system:admin", "email_verified": true`:    `{oidc:system:admin []}`,
		`"email_verified": false`:                            "has not verified",
		`"email_verified": "true"`:                           "has not verified",
		`"email": 7`:                                         "set --oidc-username-claim to one of email, hd, sub",
		`"email": "a@x "`:                                    "white space",
		`"groups": ["a\nb"]`:                                 "control character",
		`"groups": [1]`:                                      "neither a string nor a list",
		`"groups": [` + strings.Repeat(`"g",`, 1000) + `""]`: "can have 1000 groups",
		`"_claim_names": {"groups": "src1"}`:                 "people in many groups",
		`"hd": "y"`:                                          `whose claim "hd" is "x"`,
		`"sub": ""`:                                          "no subject",
	} {
		var c claims
		must(t, json.Unmarshal([]byte(`{"sub": "1", "email": "a@x", "hd": "x", `+more+`}`), &c))
		id, err := o.identify(c, "token")
		if got := fmt.Sprint(id.Person, err); !strings.Contains(got, want) || id.IDToken != "" {
			t.Errorf("%.60s: got %.200s, want %s", more, got, want)
		}
	}
}

func TestAMisspeltIssuerStopsTheStart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.options.IssuerURL += "/"
		if err := r.replica().Check(t.Context()); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("calls itself %q", issuerURL)) {
			t.Errorf("got %v, want the provider's own spelling", err)
		}
	})
}

func TestASignInThatFailsStoresNothing(t *testing.T) {
	for want, claims := range map[string]map[string]any{
		"belongs to another sign-in": {"nonce": "other"},
		"expected audience":          {"aud": "other"},
		"different provider":         {"iss": "https://other.test"},
		"expired":                    {"exp": 1},
		"over 15 minutes ago":        nil,
	} {
		withRig(t, func(t *testing.T, r *rig) {
			wait := time.Duration(0)
			if r.claims = claims; claims == nil {
				wait = AttemptLifetime + time.Second
			}
			if _, err := r.trySignIn(wait); err == nil || !strings.Contains(err.Error(), want) || len(r.stored()) > 0 {
				t.Errorf("%v: got %v and %d sessions", claims, err, len(r.stored()))
			}
		})
	}
}

func TestReplicasSpendARefreshTokenOnceUntilTheSessionEnds(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		cookie := r.signIn()
		for hour := 1; hour < 12; hour++ {
			time.Sleep(tokenLifetime + time.Second)
			var requests sync.WaitGroup
			for range 8 {
				requests.Go(func() { r.want(cookie, "in") })
			}
			requests.Wait()
			if r.renewals != hour {
				t.Fatalf("after %d hours there have been %d renewals", hour, r.renewals)
			}
		}
		time.Sleep(time.Hour)
		r.want(cookie, "out")
	})
}

func TestWhatARenewalMeetsDecidesTheSession(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*rig)
		want    string
	}{
		"no refresh token":               {func(r *rig) { r.noRefreshToken = true }, "out"},
		"no new ID token, impersonating": {func(r *rig) { r.noNewIDToken = true }, "in"},
		"no new ID token to send":        {func(r *rig) { r.noNewIDToken, r.options.Impersonate = true, false }, "out"},
		"a new ID token to send":         {func(r *rig) { r.options.Impersonate = false }, "in"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				test.arrange(r)
				cookie := r.signIn()
				time.Sleep(tokenLifetime - time.Minute)
				r.want(cookie, "in")
				time.Sleep(2 * time.Minute)
				r.want(cookie, test.want)
			})
		})
	}
}

func TestOnlyARefusalEndsASession(t *testing.T) {
	for name, test := range map[string]struct {
		fault       func(*rig)
		during, end string
	}{
		"a revoked grant":       {func(r *rig) { r.failure = "invalid_grant" }, "out", "out"},
		"another person":        {func(r *rig) { r.claims["sub"] = "2" }, "out", "out"},
		"an unverified address": {func(r *rig) { r.claims["email_verified"] = false }, "out", "out"},
		"a provider's outage":   {func(r *rig) { r.failure = "temporarily_unavailable" }, "outage", "in"},
		"a wrong client secret": {func(r *rig) { r.failure = "invalid_client" }, "outage", "in"},
		"a token that is bad":   {func(r *rig) { r.claims["aud"] = "other" }, "outage", "in"},
		"a host's outage":       {func(r *rig) { r.isHostDown = true }, "outage", "in"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				cookie := r.signIn()
				test.fault(r)
				time.Sleep(2 * tokenLifetime)
				for range 5 {
					r.want(cookie, test.during)
				}
				r.change(func() {
					if r.renewals > 1 {
						t.Errorf("the provider was asked %d times", r.renewals)
					}
					r.failure, r.claims, r.isHostDown = "", nil, false
				})
				time.Sleep(retryInterval)
				r.want(cookie, test.end)
			})
		})
	}
}

func TestASignOutDuringARenewalHolds(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		cookie := r.signIn()
		time.Sleep(tokenLifetime - time.Minute)
		r.want(cookie, "in")
		if next, err := r.replica().SignOut(t.Context(), cookie, "https://fleet.test/"); err != nil || next != "" {
			t.Errorf("with no end_session_endpoint, a sign-out gave %q and %v", next, err)
		}
		time.Sleep(time.Minute)
		r.want(cookie, "out")
	})
}

func TestAStreamLastsAsLongAsItsSession(t *testing.T) {
	for name, test := range map[string]struct {
		act  func(r *rig, cookie string)
		want time.Duration
	}{
		"signed out elsewhere": {func(r *rig, cookie string) { must(r.t, r.replica().Forget(r.t.Context(), cookie)) }, 0},
		"the host is down":     {func(r *rig, _ string) { r.change(func() { r.isHostDown = true }) }, tokenLifetime},
		"renewed to its end":   {func(*rig, string) {}, 2 * tokenLifetime},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.options.Lifetime = 2 * tokenLifetime
				s, cookie, start := r.replica(), r.signIn(), time.Now()
				first, second := r.openStream(s, cookie), r.openStream(s, cookie)
				test.act(r, cookie)
				for _, ended := range []time.Time{<-first, <-second} {
					if late := ended.Sub(start) - test.want; late < -time.Second || late > recheckInterval {
						t.Errorf("it ended after %s", ended.Sub(start))
					}
				}
				if len(s.streams.bySession) > 0 {
					t.Error("the session is still watched")
				}
			})
		})
	}
}

func TestAStreamEndsWhenItsPersonLosesAGroup(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.options.Impersonate, r.claims = true, map[string]any{"groups": []string{"dev", "sre"}}
		cookie, start := r.signIn(), time.Now()
		stream := r.openStream(r.replica(), cookie)
		r.change(func() { r.claims["groups"] = []string{"dev"} })
		if lasted := (<-stream).Sub(start); lasted < tokenLifetime/2 || lasted > tokenLifetime {
			t.Errorf("it ended after %s, and not at the renewal", lasted)
		}
		r.want(cookie, "in")
	})
}

func TestACookieNeedsTheDashboardThatMadeIt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		cookie, options := r.signIn(), r.options
		r.host.ClearActions()
		for _, other := range []string{"", "made.up", cookie[1:], cookie + "0"} {
			r.want(other, "out")
		}
		for _, change := range []func(*Options){
			func(o *Options) { o.ClientSecret = "other" },
			func(o *Options) { o.UsernamePrefix = "other:" },
			func(o *Options) { o.RequiredClaims = map[string]string{"hd": "x"} },
		} {
			r.options = options
			change(&r.options)
			r.want(cookie, "out")
		}
		if asked := r.host.Actions(); len(asked) > 0 {
			t.Errorf("the host was asked %v", asked)
		}
	})
}

func TestSessionsAreBoundedAndSwept(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		first, second := r.signIn(), r.signIn()
		for range maxSessionsPerPerson - 1 {
			r.signIn()
		}
		r.want(first, "out")
		r.want(second, "in")

		const others = maxSessions - maxSessionsPerPerson
		for i := range others {
			must(t, r.host.Tracker().Add(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "sessions", Name: fmt.Sprint("other-", i)}}))
		}
		r.signIn() // in place of one of her own
		r.claims["sub"] = "2"
		if _, err := r.trySignIn(0); err == nil || !strings.Contains(err.Error(), "its limit") {
			t.Errorf("one too many gave %v", err)
		}

		sweep := func() int {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			r.replica().Run(ctx)
			return len(r.stored())
		}
		early := sweep()
		time.Sleep(r.options.Lifetime)
		if late := sweep(); early != maxSessions || late != others {
			t.Errorf("the sweeps left %d and %d Secrets", early, late)
		}
	})
}
