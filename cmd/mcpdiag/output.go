package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

// output is the flags that say where a result goes and in what form.
type output struct {
	format, file string
	formats      []string
}

func (o *output) register(cmd *cobra.Command, formats ...string) {
	o.formats = formats
	cmd.Flags().StringVar(&o.format, "format", "", strings.Join(formats, ", ")+" (default: by the extension of -o, else text)")
	cmd.Flags().StringVarP(&o.file, "output", "o", "", "write the result to `FILE`")
	complete(cmd, "format", formats)
}

func complete(cmd *cobra.Command, flag string, choices []string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// check runs before the work, and refuses to write over one of the inputs.
func (o *output) check(inputs ...string) error {
	if o.file == "-" {
		o.file = ""
	}
	if o.format == "" {
		o.format = map[string]string{".json": "json", ".html": "html", ".xml": "junit"}[filepath.Ext(o.file)]
		if !slices.Contains(o.formats, o.format) {
			o.format = "text"
		}
	}
	if !slices.Contains(o.formats, o.format) {
		return fmt.Errorf("--format %s: choose from %s", o.format, strings.Join(o.formats, ", "))
	}
	if o.file == "" {
		return nil
	}
	if err := checkFolder("-o", o.file); err != nil {
		return err
	}
	target, _ := os.Stat(o.file)
	for _, input := range inputs {
		source, _ := os.Stat(input)
		if os.SameFile(source, target) || filepath.Clean(input) == filepath.Clean(o.file) {
			return fmt.Errorf("-o %s would overwrite a file that this command reads or saves", o.file)
		}
	}
	return nil
}

// checkFolder fails before the work if its result would have nowhere to go:
// the folder is missing, or a running collect or proxy has the file.
func checkFolder(flag, file string) error {
	_, err := os.Stat(filepath.Dir(file))
	if err == nil {
		err = otlpfile.CheckFree(file)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

// write sends a result to the file or to standard output. A file is touched
// only once the result is whole.
func (o *output) write(cmd *cobra.Command, render func(w io.Writer, t *report.Terminal) error) error {
	var result bytes.Buffer
	t := &report.Terminal{Colour: o.file == "" && wantsColour(cmd.OutOrStdout())}
	if err := errors.Join(render(&result, t), t.Flush(&result)); err != nil {
		return err
	}
	if o.file != "" {
		return otlpfile.Replace(o.file, result.Bytes())
	}
	_, err := result.WriteTo(cmd.OutOrStdout())
	return err
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func wantsColour(w io.Writer) bool {
	return isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// verdict is the flags of a command that ends in a report.
type verdict struct {
	output
	failOn, ignore []string
	quiet          bool
	tolerated      bool // the failures are few enough to pass
}

func (v *verdict) register(cmd *cobra.Command) {
	v.output.register(cmd, "text", "json", "html", "junit")
	cmd.Flags().StringSliceVar(&v.failOn, "fail-on", []string{"error"}, "exit 1 on: error, warning, confirmed (errors only), never, or a `KIND`")
	cmd.Flags().StringSliceVar(&v.ignore, "ignore", nil, "leave out findings of this `KIND`")
	cmd.Flags().BoolVarP(&v.quiet, "quiet", "q", false, "print one line, and no progress")
	complete(cmd, "fail-on", append(kindNames(), thresholds...))
	complete(cmd, "ignore", kindNames())
}

var thresholds = []string{"error", "warning", "confirmed", "never"}

func kindNames() []string {
	var names []string
	for _, e := range analyzer.Explanations() {
		names = append(names, string(e.Kind))
	}
	return names
}

func (v *verdict) check(inputs ...string) error {
	for _, name := range v.ignore {
		if !slices.Contains(kindNames(), name) {
			return fmt.Errorf("--ignore %s: no such kind; mcpdiag explain lists them", name)
		}
	}
	for _, name := range v.failOn {
		if !slices.Contains(append(kindNames(), thresholds...), name) {
			return fmt.Errorf("--fail-on %s: choose from %s, or a kind that mcpdiag explain lists", name, strings.Join(thresholds, ", "))
		}
	}
	return v.output.check(inputs...)
}

func (v *verdict) fails(f analyzer.Finding) bool {
	on := func(name string) bool { return slices.Contains(v.failOn, name) }
	return on("warning") || on(string(f.Kind)) ||
		f.Severity == analyzer.Error && (on("error") || on("confirmed") && f.Confidence == analyzer.Confirmed)
}

// deliver writes the report, and returns the error that sets the exit status.
func (v *verdict) deliver(cmd *cobra.Command, r *analyzer.Report) error {
	for _, name := range v.ignore {
		r.Ignore(analyzer.Kind(name))
	}
	fails := v.fails
	if v.tolerated {
		fails = func(f analyzer.Finding) bool { return f.Explains == 0 && f.Kind == analyzer.Saturation && v.fails(f) }
		r.Notices = append(r.Notices, "the failures are within the tolerated rate")
	}
	err := v.write(cmd, func(w io.Writer, t *report.Terminal) error {
		switch {
		case v.format == "json":
			return report.JSON(w, r)
		case v.format == "html":
			return report.HTML(w, r)
		case v.format == "junit":
			return report.JUnit(w, r, fails)
		case v.quiet && v.tolerated:
			fmt.Fprintln(w, report.Healthy, "within the tolerated rate; failed", report.Rate(r.Overall.Failed))
		case v.quiet:
			fmt.Fprintln(w, report.OneLine(r))
		default:
			t.Report(r)
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(r.Findings, fails):
		return errFault
	case r.Summary.Damaged:
		return errors.New("the input is damaged, so it is not called healthy")
	case r.Summary.Capped:
		return errors.New("only part of the evidence was read, so it is not called healthy")
	case !r.Summary.HasEvidence():
		return errors.New("nothing to analyze: the input holds no MCP request and no store call")
	}
	return nil
}
