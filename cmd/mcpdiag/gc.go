package main

import (
	"os"
	"runtime/debug"

	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// tuneGC keeps garbage from doubling a heap that is near the limit on evidence.
// Below that it collects seldom, because the heap grows by records that stay.
// The user's own settings come first.
func tuneGC() {
	const room = 400 // for garbage, in percent of the live heap
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(room)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit.Heap)
	}
}
