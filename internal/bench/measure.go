package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"
)

// variant is one way to do a group's work.
type variant struct {
	name string
	run  func() error
}

// measure runs the variants in turn, round after round, so that a busy machine
// slows them alike. It returns each one's median CPU time by name. A first
// round warms up and is not counted.
func measure(rounds int, variants ...variant) (map[string]time.Duration, error) {
	times := map[string][]time.Duration{}
	for round := range rounds + 1 {
		for i := range variants {
			v := variants[(i+round)%len(variants)]
			runtime.GC()
			var err error
			start := cpuTime()
			pprof.Do(context.Background(), pprof.Labels("variant", v.name), func(context.Context) { err = v.run() })
			times[v.name] = append(times[v.name], cpuTime()-start)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", v.name, err)
			}
		}
	}
	medians := map[string]time.Duration{}
	for name, all := range times {
		medians[name] = slices.Sorted(slices.Values(all[1:]))[rounds/2]
	}
	return medians, nil
}

// cpuTime is the user and system time of this process and of the child
// processes that it has waited for.
func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		if err := syscall.Getrusage(who, &usage); err != nil {
			panic(err)
		}
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}
