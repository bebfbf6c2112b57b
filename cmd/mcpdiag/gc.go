package main

import (
	"os"
	"runtime/debug"
)

// gcPercent is the room for garbage while evidence is read and analyzed. The
// heap is mostly the history, which stays and holds few pointers, so the
// default of doubling it would only waste memory.
const gcPercent = 15

// tuneGC sets the room for garbage, unless the user has.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
