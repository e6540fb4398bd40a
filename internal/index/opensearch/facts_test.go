package opensearch

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
)

func TestHalvesAddUpAsQuantitiesDo(t *testing.T) {
	const pods = 50_000_001 // whose bytes pass 2^53, and whose thousandths pass 2^63
	for _, text := range []string{"0", "1m", "250m", "3", "1e3", "128Mi", "1.1Gi", "500M", "4Ti", "1099511627777"} {
		request := resource.MustParse(text)
		thousandths, format, fits := thousandthsOf(&request)
		got, isExact := joinHalves(float64(thousandths>>halfBits*pods), float64(thousandths%(1<<halfBits)*pods), format)
		want := resource.MustParse(request.String())
		if want.Mul(pods); !fits || !isExact || got.String() != want.String() {
			t.Errorf("%d times %s is %s (%t, %t), want %s", pods, text, &got, fits, isExact, &want)
		}
	}
	if _, isExact := joinHalves(1, 1<<53, resource.DecimalSI); isExact {
		t.Error("a sum that may have been rounded passes for exact")
	}
}

func TestRequestsThatHalvesCannotHoldAreLeftOut(t *testing.T) {
	for _, text := range []string{"1u", "1500u", "-1", "5Ti", "8Ei", "1e30", "18446744073709552"} {
		if _, _, fits := thousandthsOf(new(resource.MustParse(text))); fits {
			t.Errorf("%s fits", text)
		}
	}
}
