package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
)

// The heap is mostly the history, which stays and holds few pointers, so the
// garbage collector's default of doubling it would only waste memory. These are
// the least room for garbage, in percent of the live heap.
const (
	whileReading   = 12 // reading makes little
	whileAnalyzing = 3  // the heap is at its largest
)

var (
	leastRoom   atomic.Uint64
	startPacing = sync.OnceFunc(func() { repace(nil) })
)

// paceGC sets the room for garbage, unless the user has.
func paceGC(least uint64) {
	if os.Getenv("GOGC") == "" {
		leastRoom.Store(least)
		setGCPercent()
		startPacing()
	}
}

// repace runs after each collection, since the size of a pipe or a compressed
// file does not foretell that of the heap.
func repace(**byte) {
	setGCPercent()
	runtime.SetFinalizer(new(*byte), repace)
}

func setGCPercent() {
	const room, most = 32 << 20, 1000 // bytes, and percent
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*room/(live[0].Value.Uint64()+1), leastRoom.Load()), most)))
}
