package main

import (
	"errors"
	"io"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/internal/compare"
	"github.com/mcpdiag/mcpdiag/internal/parse"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

type compareFlags struct {
	output
	skew        time.Duration
	maxSlowdown string
}

func newCompare() *cobra.Command {
	var f compareFlags
	cmd := &cobra.Command{
		Use:   "compare BEFORE AFTER [MORE...]",
		Short: "Set runs side by side, and say whether the last is worse than the first",
		Long: `Compare says what happened to the failures between the first run and the last, and what to do next.
A run is a file or a folder that analyze can read, or a report saved with --format json.

The exit status is 1 if the last run is worse than the first. It is worse if it fails more often than
chance can explain, if it has a new error, or if it is slower than --max-slowdown allows.
The status is 2 if the runs cannot be compared. Otherwise it is 0, even if an old fault remains.`,
		Example: `  mcpdiag compare before.jsonl after.jsonl

  mcpdiag probe http://localhost:8080/mcp -o today.json
  mcpdiag compare baseline.json today.json --max-slowdown 25%

  mcpdiag compare replica/ buffered/ primary/ -o comparison.html`,
		Args: cobra.MinimumNArgs(2),
		RunE: f.run,
	}
	f.register(cmd, "text", "json", "html")
	registerSkew(cmd, &f.skew)
	cmd.Flags().StringVar(&f.maxSlowdown, "max-slowdown", "", "exit 1 if a p50 or p95 latency grows by more than this `PERCENTAGE`, such as 25%")
	return cmd
}

// parseSlowdown demands the percent sign, because a bare 1.5 could mean half as slow again, or far more.
func parseSlowdown(text string) (float64, error) {
	share, ok := parse.Share(text)
	if !ok || !strings.HasSuffix(text, "%") || share < 0 || math.IsNaN(share) || math.IsInf(share, 0) {
		return 0, errors.New("--max-slowdown must be a percentage of 0% or more, such as 25%")
	}
	return share, nil
}

func (f *compareFlags) run(cmd *cobra.Command, paths []string) error {
	if err := f.check(paths...); err != nil {
		return err
	}
	gated := cmd.Flags().Changed("max-slowdown")
	maxSlowdown, err := parseSlowdown(f.maxSlowdown)
	if gated && err != nil {
		return err
	}
	runs := make([]compare.Run, len(paths))
	for i, path := range paths {
		r, err := analyzeFiles(cmd, f.skew, path)
		if err != nil {
			return err
		}
		runs[i] = compare.Run{Name: path, Report: r}
	}
	c := compare.New(runs[0], runs[1:]...)
	if gated {
		c.GateLatency(maxSlowdown)
	}
	err = f.write(cmd, func(w io.Writer, t *report.Terminal) error {
		switch f.format {
		case "json":
			return report.ComparisonJSON(w, c)
		case "html":
			return report.ComparisonHTML(w, c)
		}
		t.Comparison(c)
		return nil
	})
	switch {
	case err != nil:
		return err
	case c.Outcome == compare.Inconclusive:
		return errors.New(report.Judge(c).Headline)
	case c.Outcome == compare.Regressed:
		return errFault
	}
	return nil
}
