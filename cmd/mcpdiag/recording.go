package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// recording is a file that a run has added lines to.
type recording interface {
	Name() string
	Earlier() int64
	Appended() (io.Reader, error)
}

// analyzeRun reports on what this run of collect or proxy added to its file.
// Lost describes the evidence that should be there and is not.
func analyzeRun(cmd *cobra.Command, skew time.Duration, file recording, lost []error, notices ...string) (*analyzer.Report, error) {
	e, err := newEvidence(skew)
	if err != nil {
		return nil, err
	}
	spans, err := file.Appended()
	if err != nil {
		return nil, err
	}
	tuneGC()
	e.Read(file.Name(), spans)
	e.Notices, e.Damage = slices.Concat(e.Notices, notices, earlierRuns(file)), append(e.Damage, lost...)
	return e.analyze(cmd), nil
}

// earlierRuns returns a notice if the file holds more than this run.
func earlierRuns(file recording) []string {
	if file.Earlier() == 0 {
		return nil
	}
	return []string{fmt.Sprintf("this report covers this run only; %s holds more, %d bytes from earlier runs, and mcpdiag analyze reads it all",
		file.Name(), file.Earlier())}
}
