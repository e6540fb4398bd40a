package agent

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/member/satoken"
)

func TestTheTokenForTheHostIsRenewedInTimeAndSurvivesItsSecretBeingRewritten(t *testing.T) {
	start := time.Unix(1_800_000_000, 0)
	issue := func(at time.Time) string { // for an hour, whatever is asked for
		claims := fmt.Sprintf(`{"sub":"system:serviceaccount:system:agent","iat":%d,"exp":%d}`, at.Unix(), at.Add(time.Hour).Unix())
		return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".x"
	}
	clock, presented := make(chan time.Time, 1), make(chan string, 1)
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		presented <- req.Header.Get("Authorization")
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"apiVersion":"authentication.k8s.io/v1","kind":"TokenRequest","status":{"token":%q}}`, issue(<-clock))
	}))
	defer host.Close()
	secrets := fake.NewClientset(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "access", Name: "agent"}}).CoreV1().Secrets("access")
	give := func(token string) {
		t.Helper()
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "agent"}, Data: map[string][]byte{"token": []byte("\ufeff" + token + "\r\n")}}
		if _, err := secrets.Update(t.Context(), secret, metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	c := &credential{host: &rest.Config{Host: host.URL}, secrets: secrets, name: "agent", lifetime: DefaultTokenLifetime}
	minute := func(n int) time.Time { return start.Add(time.Duration(n) * time.Minute) }
	// round renews at a minute. by is the token that must ask for a new one, or "", and want is the one that is then stored.
	round := func(now int, by, want string) {
		t.Helper()
		clock <- minute(now)
		if err := c.renew(t.Context(), minute(now)); err != nil {
			t.Fatal(err)
		}
		select {
		case got := <-presented:
			if got != "Bearer "+by {
				t.Errorf("minute %d: a renewal was asked for with %q, want %q", now, got, by)
			}
		case <-clock:
			if by != "" {
				t.Errorf("minute %d: there was no renewal", now)
			}
		}
		secret, _ := secrets.Get(t.Context(), "agent", metav1.GetOptions{})
		if got, _ := satoken.Current(secret); got != want {
			t.Errorf("minute %d: the Secret has another token than it should", now)
		}
	}

	give(issue(start))
	round(1, issue(start), issue(minute(1)))
	round(20, "", issue(minute(1)))
	round(22, issue(minute(1)), issue(minute(22)))
	give(issue(start)) // as a tool would that keeps the Secret in step with a vault
	round(23, "", issue(minute(22)))
	stale, _ := secrets.Get(t.Context(), "agent", metav1.GetOptions{})
	if _, err := secrets.Update(t.Context(), satoken.WithRenewal(stale, issue(minute(1))), metav1.UpdateOptions{}); err != nil { // as if it had missed the last
		t.Fatal(err)
	}
	round(23, "", issue(minute(22)))
	give(issue(minute(5))) // a token that someone has given wins, though it is older
	round(24, issue(minute(5)), issue(minute(24)))
}
