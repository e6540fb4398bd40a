package sample

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"fleetlens.io/fleetlens/test/harness"
)

// ServeTraffic gives `kubectl logs -f` something to show, until the context ends.
func ServeTraffic(ctx context.Context, logs []*harness.Log) {
	paths := []string{"/", "/healthz", "/api/items", "/api/items/42", "/api/cart"}
	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			for _, log := range logs {
				log.Append(fmt.Sprintf("%s GET %s 200 %dms", now.Format(time.TimeOnly), paths[rand.IntN(len(paths))], 2+rand.IntN(40)))
			}
		}
	}
}
