// Package report renders an analysis for people and for programs.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// JSON writes v, indented, with every character that a terminal would obey escaped.
func JSON(w io.Writer, v any) error {
	text, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	var safe bytes.Buffer
	for _, r := range string(text) {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	safe.WriteByte('\n')
	_, err = safe.WriteTo(w)
	return err
}

// Plain spells out the characters of s that a terminal would obey.
func Plain(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Standing is the gist of a report.
type Standing string

// The standings.
const (
	Healthy      Standing = "OK"
	Faulty       Standing = "FAULT"
	Inconclusive Standing = "UNKNOWN"
)

// Verdict is how every format begins.
type Verdict struct {
	Standing Standing
	Headline string
	// Lead is the finding to deal with first, if there is an error.
	Lead *analyzer.Finding
}

// VerdictOf never calls missing or damaged evidence healthy.
func VerdictOf(r *analyzer.Report) Verdict {
	switch {
	case len(r.Errors()) > 0:
		lead := &r.Findings[0]
		if r.Diagnosis == nil {
			return Verdict{Faulty, fmt.Sprintf("%s: %s", lead.Kind, lead.Message), lead}
		}
		return Verdict{Faulty, fmt.Sprintf("%s (%s): %s", lead.Kind, lead.Confidence, lead.Message), lead}
	case r.Summary.Damaged:
		return Verdict{Inconclusive, "the input is damaged; no fault shows in the part that could be read", nil}
	case r.Summary.Unfinished:
		return Verdict{Inconclusive, "the probe stopped early; no fault shows in the requests that it made", nil}
	case !r.Summary.HasEvidence():
		return Verdict{Inconclusive, "no MCP request and no store call in " + Count(r.Summary.Spans, "span"), nil}
	case r.Overall.Failed.Total == 0 && r.Summary.StoreOps == 0:
		return Verdict{Inconclusive, "the evidence does not show how any request ended", nil}
	case r.Overall.Failed.Widespread():
		return Verdict{Inconclusive, Percent(r.Overall.Failed.Share()) + " of the requests failed, and no finding makes that a fault", nil}
	case len(r.Findings) > 0:
		return Verdict{Healthy, fmt.Sprintf("no fault found, %s (%s)", Count(len(r.Findings), "warning"), r.Findings[0].Kind), nil}
	}
	return Verdict{Healthy, "no fault found", nil}
}

// Count words a number of things.
func Count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// Percent words a share, with a decimal where it is small.
func Percent(share float64) string {
	switch percent := 100 * share; {
	case percent > 0 && percent < 0.1:
		return "<0.1%"
	case percent > 99.9 && percent < 100:
		return ">99.9%"
	case percent < 10 || percent > 99:
		return strconv.FormatFloat(math.Round(percent*10)/10, 'f', -1, 64) + "%"
	default:
		return fmt.Sprintf("%.0f%%", math.Round(percent))
	}
}

// Rate words a rate with its 95% interval, and a clean one as a bound.
func Rate(r analyzer.Rate) string {
	switch {
	case r.Total == 0:
		return "not seen"
	case r.Count > 0:
		return fmt.Sprintf("%d of %d: %s (%s to %s)", r.Count, r.Total, Percent(r.Share()), Percent(r.Low), Percent(r.High))
	case r.High > 0.005:
		return fmt.Sprintf("0 of %d: under %.0f%%", r.Total, math.Ceil(100*r.High))
	}
	return fmt.Sprintf("0 of %d: under %.1f%%", r.Total, math.Ceil(1000*r.High)/10)
}

// Duration words d to about three digits.
func Duration(d time.Duration) string {
	switch ms := float64(d) / float64(time.Millisecond); {
	case d == 0:
		return "-"
	case ms < 10:
		return fmt.Sprintf("%.2fms", ms)
	case ms < 100:
		return fmt.Sprintf("%.1fms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0fms", ms)
	}
	return d.Round(10 * time.Millisecond).String()
}

// Evidence words what a report is based on.
func Evidence(s analyzer.Summary) string {
	text := Count(s.Requests, "request") + " and " + Count(s.StoreOps, "store call")
	if s.Instances > 0 {
		text += " from " + Count(s.Instances, "instance")
	}
	return text
}

// byMethod words a finding's rates as "tools/list 15/40, tools/call 2/160".
func byMethod(f *analyzer.Finding) string {
	var parts []string
	for _, r := range f.Rates[:min(len(f.Rates), 4)] {
		parts = append(parts, fmt.Sprintf("%s %d/%d", r.Method, r.Count, r.Total))
	}
	if more := len(f.Rates) - len(parts); more > 0 {
		parts = append(parts, Count(more, "more method"))
	}
	return strings.Join(parts, ", ")
}

// extent words how often a finding occurs, where, and at what sizes.
func extent(f *analyzer.Finding) string {
	text := Count(f.Count, "time")
	if len(f.Rates) > 0 {
		text += ": " + byMethod(f)
	}
	switch {
	case f.Sizes == nil:
	case f.Sizes.Min == f.Sizes.Max:
		text += fmt.Sprintf("; writes of %dB", f.Sizes.Min)
	default:
		text += fmt.Sprintf("; writes of %dB to %dB", f.Sizes.Min, f.Sizes.Max)
	}
	return text
}

func kinds(list []analyzer.Kind) string {
	names := make([]string, len(list))
	for i, kind := range list {
		names[i] = string(kind)
	}
	return strings.Join(names, ", ")
}
