package main

import (
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/internal/compare"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

type compareFlags struct {
	output
	skew time.Duration
}

func newCompare() *cobra.Command {
	var f compareFlags
	cmd := &cobra.Command{
		Use:   "compare BEFORE AFTER [MORE...]",
		Short: "Set runs side by side, and say whether the last is worse than the first",
		Long: `Compare shows each run's failure rates and latencies, and the findings that went or came. A run is a file or
a folder that analyze can read, or a report saved with --format json.

Exit status: 1 if the last run fails more often than the first, beyond noise, or has a new error finding;
2 if a run is damaged, stopped early or holds no evidence; else 0, even if an old fault remains.`,
		Example: `  mcpdiag compare before.jsonl after.jsonl

  mcpdiag probe http://localhost:8080/mcp -o today.json
  mcpdiag compare baseline.json today.json

  mcpdiag compare replica/ buffered/ primary/ -o comparison.html`,
		Args: cobra.MinimumNArgs(2),
		RunE: f.run,
	}
	f.register(cmd, "text", "json", "html")
	registerSkew(cmd, &f.skew)
	return cmd
}

func (f *compareFlags) run(cmd *cobra.Command, paths []string) error {
	if err := f.check(paths...); err != nil {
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
	err := f.write(cmd, func(w io.Writer, t *report.Terminal) error {
		switch f.format {
		case "json":
			return report.JSON(w, c)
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
		return errors.New(report.ComparisonVerdict(c).Headline)
	case c.Outcome == compare.Regressed:
		return errFault
	}
	return nil
}
