package opensearch

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// What OpenSearch says when cluster.routing.allocation.awareness.balance or cluster.minimum.index.refresh_interval
// refuses an index. To read those settings would take rights over the whole cluster.
var (
	unbalanced     = regexp.MustCompile(`multiple of total awareness attributes \[(\d+)\]`)
	refreshesOften = regexp.MustCompile(`smaller than cluster\.minimum\.index\.refresh_interval \[([\d.]+)(ms|s|m|h)\]`)
)

// settings are those of a new index.
type settings struct {
	shards int
	// copies is how many of each shard there are, given enough nodes.
	copies int
	// Unless refresh is set, a shard that nobody has searched for 30 s would stop refreshing.
	refresh time.Duration
}

func (s settings) encode() string {
	// Some versions check the balance of number_of_replicas, although auto_expand_replicas replaces it.
	return fmt.Sprintf(`{"number_of_shards": %d, "number_of_replicas": %d, "auto_expand_replicas": "0-%[2]d", "refresh_interval": "%[3]dms"}`,
		s.shards, s.copies-1, s.refresh.Milliseconds())
}

// meeting returns the settings that a refusal asks for, or the same ones if it asks for none. Values only ever grow,
// so the same refusal cannot be met for ever.
func (s settings) meeting(reason string) settings {
	if match := unbalanced.FindStringSubmatch(reason); match != nil {
		if zones, err := strconv.Atoi(match[1]); err == nil {
			s.copies = max(s.copies, zones)
		}
	}
	if match := refreshesOften.FindStringSubmatch(reason); match != nil {
		least, _ := time.ParseDuration(match[1] + match[2])
		if least <= s.refresh { // OpenSearch cuts the number to one decimal, so that 100s reads as 1.6m
			tenth, _ := time.ParseDuration("0.1" + match[2])
			least += tenth
		}
		s.refresh = max(s.refresh, least)
	}
	return s
}
