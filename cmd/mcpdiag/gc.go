package main

import (
	"os"
	"runtime/debug"

	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// The room for garbage, in percent of the live heap.
const (
	whileReading   = 100 // the heap grows by records that stay, so collecting more often would free little
	whileAnalyzing = 10  // the heap is at its largest
)

// tuneGC sets the room for garbage, and keeps it from doubling a heap that is
// near the limit on evidence. The user's own settings come first.
func tuneGC(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit.Heap)
	}
}
