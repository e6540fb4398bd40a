package server

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"k8s.io/klog/v2"
)

// gcPercent lets garbage grow to this share of the live heap. Go's 100 would double the cache's cost, to save
// little: most of the heap is entries, which hold no pointers to follow.
const gcPercent = 30

// fitMemory sets the garbage collector by the cache's nature and the container's limit, which it follows until ctx
// ends. GOGC and GOMEMLIMIT have the last word.
func fitMemory(ctx context.Context) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	followMemoryLimit(ctx)
}

func followMemoryLimit(ctx context.Context) {
	logger := klog.FromContext(ctx)
	if limit, err := memlimit.Set(memlimit.WithRefreshInterval(ctx, time.Minute)); err != nil {
		logger.V(1).Info("No memory limit is known", "cause", err)
	} else if limit != math.MaxInt64 {
		logger.V(1).Info("Keeping within a memory limit", "bytes", limit)
	}
}
