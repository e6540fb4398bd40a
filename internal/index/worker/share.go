package worker

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// share divides members among workers, alike in every process. Each member goes to the worker with which it hashes
// highest, among those that have less than an even share. So a change to either list moves few others.
func share(members, workers []string) map[string][]string {
	shares := map[string][]string{}
	if len(workers) == 0 {
		return shares
	}
	even := (len(members) + len(workers) - 1) / len(workers)
	for _, member := range slices.Sorted(slices.Values(members)) {
		var best string
		var highest uint64
		for _, worker := range workers {
			sum := sha256.Sum256([]byte(member + " " + worker))
			if score := binary.BigEndian.Uint64(sum[:]); score >= highest && len(shares[worker]) < even {
				best, highest = worker, score
			}
		}
		shares[best] = append(shares[best], member)
	}
	return shares
}
