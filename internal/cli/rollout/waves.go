package rollout

import (
	"fmt"
	"strconv"
	"strings"
)

// Waves says how many clusters each wave has. The zero value is one wave of all. It is a flag's value.
type Waves []wave

// wave is a count of more clusters, or the percentage of all that is done once it has ended.
type wave struct {
	number    int
	isPercent bool
}

// Set reads a list such as 1,25%,100%.
func (w *Waves) Set(text string) error {
	var waves Waves
	reached := 0
	for part := range strings.SplitSeq(text, ",") {
		digits, isPercent := strings.CutSuffix(strings.TrimSpace(part), "%")
		number, err := strconv.Atoi(digits)
		switch {
		case err != nil || number < 1 || isPercent && number > 100:
			return fmt.Errorf("%q is neither a count from 1 nor a percentage from 1%% to 100%%, as in 1,25%%,100%%", part)
		case reached == 100:
			return fmt.Errorf("no cluster is left for %q after 100%%", part)
		case isPercent && number <= reached:
			return fmt.Errorf("%d%% comes after %d%%: a percentage is how much of the fleet is done after its wave, so each must be higher", number, reached)
		case isPercent:
			reached = number
		}
		waves = append(waves, wave{number, isPercent})
	}
	*w = waves
	return nil
}

func (w *Waves) String() string {
	var parts []string
	for _, one := range *w {
		if parts = append(parts, strconv.Itoa(one.number)); one.isPercent {
			parts[len(parts)-1] += "%"
		}
	}
	return strings.Join(parts, ",")
}

// Type names the value in the help.
func (*Waves) Type() string { return "sizes" }

// sizes parts a number of clusters. Percentages round up, each wave has at least one, and a last wave has those that are left.
func (w Waves) sizes(total int) (sizes []int) {
	done := 0
	for _, one := range w {
		size := one.number
		if one.isPercent {
			size = max((total*one.number+99)/100-done, 1)
		}
		if size = min(size, total-done); size > 0 {
			sizes, done = append(sizes, size), done+size
		}
	}
	if done < total {
		sizes = append(sizes, total-done)
	}
	return sizes
}
