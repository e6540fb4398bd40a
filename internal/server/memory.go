package server

import (
	"context"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const (
	// minGCPercent lets garbage grow to this share of the live heap. Go's 100 would double the cache's cost, to save
	// little: most of the heap is entries, which hold no pointers to follow.
	minGCPercent = 30
	// Open watches are another matter. A collection scans and shrinks each one's stacks, which doubles the delay of
	// the events that it meets, so it must be rarer the more there are.
	garbagePerGoroutine = 48 << 10
	ownGoroutines       = 500 // more than a server of a few members has when nobody is connected
	maxGCPercent        = 200
	// commandGarbage spares a server that lasts for one command the many collections of a heap that is still small.
	commandGarbage = 128 << 20
)

// fitMemory sets the garbage collector by the cache's nature and the container's limit, which it follows until ctx
// ends. GOGC and GOMEMLIMIT have the last word. minGarbage is how many bytes of it are allowed however small the heap is.
func fitMemory(ctx context.Context, minGarbage uint64) {
	if followMemoryLimit(ctx); os.Getenv("GOGC") != "" {
		return
	}
	live, current := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, 0
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(live)
		bytes := live[0].Value.Uint64()
		floor := int(min(100*minGarbage/max(bytes, 1)/10*10, 4*maxGCPercent))
		if percent := max(gcPercent(bytes, runtime.NumGoroutine()), floor); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
	}, time.Second)
}

// gcPercent moves in steps of ten, since each change stops the world.
func gcPercent(liveBytes uint64, goroutines int) int {
	percent := 100 * uint64(max(goroutines-ownGoroutines, 0)) * garbagePerGoroutine / max(liveBytes, 1)
	return int(min(max(percent/10*10, minGCPercent), maxGCPercent))
}

func followMemoryLimit(ctx context.Context) {
	logger := klog.FromContext(ctx)
	if limit, err := memlimit.Set(memlimit.WithRefreshInterval(ctx, time.Minute)); err != nil {
		logger.V(1).Info("No memory limit is known", "cause", err)
	} else if limit != math.MaxInt64 {
		logger.V(1).Info("Keeping within a memory limit", "bytes", limit)
	}
}
