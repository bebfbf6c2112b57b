package main

import (
	"os/exec"
	"time"
)

// scaleGroup analyzes 1 and 10 million store calls, once each. They arrive as
// protobuf over a pipe, which spares gigabytes of disk.
func scaleGroup(int) ([]row, error) {
	program, err := mcpdiag()
	if err != nil {
		return nil, err
	}
	small, _, err := analyzeStream(program, 1e6)
	if err != nil {
		return nil, err
	}
	large, peak, err := analyzeStream(program, 10e6)
	const work = "analyze, 10 million store calls"
	return []row{
		{work: work, peer: "ten times its cost for 1 million", unit: "s", ours: large.Seconds(), theirs: 10 * small.Seconds(), target: 0.8},
		{work: work + ", peak memory", peer: "the budget", unit: "MB", ours: peak, theirs: 1500, target: 1},
	}, err
}

func analyzeStream(program string, ops int) (cpu time.Duration, peak float64, err error) {
	cmd := exec.Command(program, "analyze", "--format", "json", "-")
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return 0, 0, err
	}
	f, written := newFleet(), make(chan error, 1)
	forgetPeak()
	go func() {
		defer stdin.Close()
		var err error
		for f.ops < ops && err == nil {
			var record []byte
			if record, err = framed(f.batch()); err == nil {
				_, err = stdin.Write(record)
			}
		}
		written <- err
	}()
	output, peak, err := runProgram(cmd)
	if err == nil {
		err = <-written
	}
	if err != nil {
		return 0, 0, err
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), peak, f.check(output)
}
