//go:build unix

package main

import (
	"os/signal"
	"syscall"
)

// refuseSuspension ignores Ctrl-Z. A suspended process would leave MONITOR's output to pile up in Redis.
func refuseSuspension() { signal.Ignore(syscall.SIGTSTP) }
