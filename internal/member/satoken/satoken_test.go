package satoken

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"
)

func tokenWith(payload string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".signature"
}

func TestATokenIsDueAfterAThirdOfTheLifetimeThatWasGranted(t *testing.T) {
	claims, err := Parse(tokenWith(`{"sub":"system:serviceaccount:access:reader","iat":1000,"exp":4600}`))
	if err != nil || claims.Namespace != "access" || claims.Account != "reader" || claims.Lifetime() != time.Hour {
		t.Fatalf("got %+v, %v", claims, err)
	}
	for second, want := range map[int64]bool{900: false, 2199: false, 2201: true, 9000: true} {
		if got := claims.IsDue(time.Unix(second, 0)); got != want {
			t.Errorf("at %d s: due is %t", second, got)
		}
	}
}

func TestATokenThatDoesNotExpireIsNeverDue(t *testing.T) {
	claims, err := Parse(tokenWith(`{"sub":"system:serviceaccount:access:reader"}`))
	if err != nil || claims.IsDue(time.Now()) {
		t.Errorf("got %+v, %v", claims, err)
	}
}

func TestOtherTextIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, text := range []string{"", "hunter2", "hunter2.hunter2!.hunter2", tokenWith("hunter2"), tokenWith(`{"sub":"hunter2"}`)} {
		if _, err := Parse(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
