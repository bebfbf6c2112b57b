// Package report renders an analysis for people and for programs.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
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
	// Lead is the finding to deal with first, if it is an error or may be one.
	Lead *analyzer.Finding
}

// VerdictOf words a report's verdict.
func VerdictOf(r *analyzer.Report) Verdict {
	v := Verdict{Standing: Standing(strings.ToUpper(string(r.Verdict))), Headline: r.Headline}
	if len(r.Findings) > 0 && (r.Verdict == analyzer.Fault || r.Findings[0].Unresolved) {
		v.Lead = &r.Findings[0]
	}
	return v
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

// perSecond words a throughput, with a decimal where it is small.
func perSecond(n float64) string {
	if n < 10 {
		return strconv.FormatFloat(math.Round(n*10)/10, 'f', -1, 64)
	}
	return strconv.FormatFloat(n, 'f', 0, 64)
}

// Evidence words what a report is based on.
func Evidence(s analyzer.Summary) string {
	text := Count(s.Requests, "request") + " and " + Count(s.StoreOps, "store call")
	if s.Instances > 0 {
		text += " from " + Count(s.Instances, "instance")
	}
	if s.Sample != nil {
		text += ", as " + s.Sample.String()
	}
	return text
}

// assumptions returns what the exclusions of a finding take for granted, each once.
func assumptions(f *analyzer.Finding) []string {
	var list []string
	for _, rival := range f.Excluded {
		if rival.Assumes != "" && !slices.Contains(list, rival.Assumes) {
			list = append(list, rival.Assumes)
		}
	}
	return list
}

// gap is the kinds that were not checked for one reason.
type gap struct {
	Kinds  []analyzer.Kind
	Reason string
}

// gaps groups what was not checked by its reason.
func gaps(r *analyzer.Report) []gap {
	var list []gap
	for _, n := range r.NotChecked {
		i := slices.IndexFunc(list, func(g gap) bool { return g.Reason == n.Reason })
		if i < 0 {
			i, list = len(list), append(list, gap{Reason: n.Reason})
		}
		list[i].Kinds = append(list[i].Kinds, n.Kind)
	}
	return list
}

func kinds(list []analyzer.Kind) string {
	names := make([]string, len(list))
	for i, kind := range list {
		names[i] = string(kind)
	}
	return strings.Join(names, ", ")
}
