package main

import (
	"errors"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/archive"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

// largeInput is the size from which reading shows progress.
const largeInput = 32 << 20

// evidence is the inputs of one analysis.
type evidence struct {
	*decode.Reader
	// capped says that a limit left part of the evidence unread.
	capped bool
}

func registerSkew(cmd *cobra.Command, skew *time.Duration) {
	cmd.Flags().DurationVar(skew, "skew", analyzer.DefaultSkew, "the most by which the clocks of two instances can differ; pass 0 if they run on one host")
	cmd.Flags().Lookup("skew").DefValue = "0s" // the default states nothing, so the help shows none
}

func newEvidence(skew time.Duration) (*evidence, error) {
	if skew < 0 {
		return nil, errors.New("--skew cannot be negative")
	}
	return &evidence{Reader: &decode.Reader{Skew: skew}}, nil
}

// read reads files, folders and "-".
func (e *evidence) read(cmd *cobra.Command, paths []string) error {
	files, size, err := decode.Files(archive.WithFolders(paths))
	if err != nil {
		return err
	}
	tuneGC()
	stderr := cmd.ErrOrStderr()
	if size >= largeInput && isTerminal(stderr) {
		bar := progressbar.NewOptions64(size, progressbar.OptionSetWriter(stderr), progressbar.OptionShowBytes(true),
			progressbar.OptionSetDescription("reading"), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		e.Progress = bar
		defer func() { _ = bar.Finish() }()
	}
	for _, file := range files {
		if file == "-" {
			e.Read("standard input", cmd.InOrStdin())
		} else if err := e.ReadFile(file); err != nil {
			return err
		}
	}
	return nil
}

// tell passes on what the reading turned up.
func (e *evidence) tell(cmd *cobra.Command) {
	for _, notice := range e.Notices {
		notify(cmd.ErrOrStderr(), "%s", notice)
	}
	for _, err := range e.Damage {
		notify(cmd.ErrOrStderr(), "%v", err)
	}
}

// analyze returns the report on what was read, or the saved report that was read by itself.
func (e *evidence) analyze(cmd *cobra.Command, opts ...analyzer.Option) *analyzer.Report {
	if cmd.Flags().Changed("skew") {
		opts = append(opts, analyzer.WithSkew(e.Skew))
	}
	if mayBeCompared(cmd) {
		opts = append(opts, analyzer.WithWorkload())
	}
	r := analyzer.Analyze(e.History(), opts...)
	saved := e.savedReports()
	switch {
	case len(saved) == 1 && !r.Summary.HasEvidence() && len(e.Damage) == 0:
		saved[0].Conclude()
		return saved[0]
	case len(saved) > 0:
		e.Notices = append(e.Notices, "left out "+report.Count(len(saved), "JSON report")+"; give one by itself, or use mcpdiag compare")
	}
	if !r.Summary.HasEvidence() {
		what := "nothing in a known format"
		formats := e.Formats()
		if len(formats) > 0 {
			what = report.Count(r.Summary.Spans, "span") + " of " + strings.Join(formats, ", ")
		}
		e.Notices = append(e.Notices, "read "+what)
	}
	e.tell(cmd)
	r.InputNotices, r.Summary.Capped = e.Notices, e.capped
	for _, err := range e.Damage {
		r.Summary.Damaged, r.InputNotices = true, append(r.InputNotices, err.Error())
	}
	r.Conclude()
	return r
}

// mayBeCompared reports whether a command's report can reach compare, now or as a saved file.
func mayBeCompared(cmd *cobra.Command) bool {
	format := cmd.Flags().Lookup("format")
	return cmd.Name() == "compare" || format != nil && format.Value.String() == "json"
}

// savedReports opens the inputs that were JSON reports. One that cannot be opened is damage.
func (e *evidence) savedReports() (reports []*analyzer.Report) {
	for _, saved := range e.Saved {
		r := new(analyzer.Report)
		if err := saved.Decode(r, analyzer.FormatVersion); err != nil {
			e.Damage = append(e.Damage, err)
		} else {
			reports = append(reports, r)
		}
	}
	return reports
}

// analyzeFiles is the whole way from paths to a report.
func analyzeFiles(cmd *cobra.Command, skew time.Duration, paths ...string) (*analyzer.Report, error) {
	e, err := newEvidence(skew)
	if err != nil {
		return nil, err
	}
	if err := e.read(cmd, paths); err != nil {
		return nil, err
	}
	return e.analyze(cmd), nil
}
