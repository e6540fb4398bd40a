package rollout

import (
	"fmt"
	"strings"
	"testing"
)

func TestWavesPartTheClusters(t *testing.T) {
	for _, c := range []struct {
		waves string
		total int
		want  string
	}{
		{"1,25%,100%", 12, "[1 2 9]"}, {"1,25%,100%", 3, "[1 1 1]"}, {"1,25%,100%", 1, "[1]"}, {"1", 5, "[1 4]"}, {"2, 2", 5, "[2 2 1]"},
		{"10%,50%", 11, "[2 4 5]"}, {"9", 2, "[2]"}, {"100%", 0, "[]"},
		{"0", 1, `"0" is neither`}, {"1,", 1, `"" is neither`}, {"101%", 1, `"101%" is neither`}, {"1.5", 1, `"1.5" is neither`},
		{"50%,50%", 1, "50% comes after 50%"}, {"100%,1", 1, "no cluster is left"},
	} {
		var waves Waves
		got := fmt.Sprint(waves.Set(c.waves))
		if waves != nil {
			got = fmt.Sprint(waves.sizes(c.total))
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s of %d: got %s, want %s", c.waves, c.total, got, c.want)
		}
	}
}
