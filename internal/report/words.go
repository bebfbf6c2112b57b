package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// This file holds the sentences that the formats share.

// inWords joins parts as "a, b and c".
func inWords(parts []string) string {
	if len(parts) < 2 {
		return strings.Join(parts, "")
	}
	return strings.Join(parts[:len(parts)-1], ", ") + " and " + parts[len(parts)-1]
}

// lowerFirst lets a sentence go on from another's start. It leaves a name such as MONITOR or Redis alone.
func lowerFirst(sentence string) string {
	first, size := utf8.DecodeRuneInString(sentence)
	word, _, _ := strings.Cut(sentence[size:], " ")
	if size == 0 || strings.ContainsFunc(word, unicode.IsUpper) || strings.HasPrefix(sentence, "Redis") {
		return sentence
	}
	return string(unicode.ToLower(first)) + sentence[size:]
}

func kindOf(f *analyzer.Finding) string { return kindAt(f.Kind, f.Confidence) }

func kindAt(kind analyzer.Kind, confidence analyzer.Confidence) string {
	if confidence == analyzer.Suspected {
		return string(kind) + " (suspected)"
	}
	return string(kind)
}

// extent words how often a finding occurs and where, as "17 times, in 15 of 40 tools/list requests and ...".
func extent(f *analyzer.Finding) string {
	const most = 4
	var parts []string
	for _, r := range f.Rates {
		if r.Method != "tools/call" || len(f.Tools) == 0 {
			method := strings.TrimPrefix(r.Method+" ", "(unknown method) ")
			parts = append(parts, fmt.Sprintf("%d of %d %srequests", r.Count, r.Total, method))
			continue
		}
		for _, tool := range f.Tools {
			parts = append(parts, fmt.Sprintf("%d of %d calls of the tool %s", tool.Count, tool.Total, tool.Tool))
		}
	}
	if len(parts) > most {
		parts = append(parts[:most-1], fmt.Sprintf("%d other methods or tools", len(parts)-most+1))
	}
	times := Count(f.Count, "time")
	if f.Count == 1 {
		times = "once"
	}
	if f.OutsideSample > 0 {
		times += fmt.Sprintf(" (%d outside the sample)", f.OutsideSample)
	}
	return times + labelled(", in ", inWords(parts))
}

// seen says in sentences how often a finding occurs, at what sizes, and what it accounts for.
func seen(f *analyzer.Finding) string {
	text := "It was seen " + extent(f) + "."
	switch {
	case f.Sizes == nil:
	case f.Sizes.Min == f.Sizes.Max:
		text += fmt.Sprintf(" The values involved were %d bytes long.", f.Sizes.Min)
	default:
		text += fmt.Sprintf(" The values involved were %d to %d bytes long.", f.Sizes.Min, f.Sizes.Max)
	}
	return text + labelled(" ", accountsFor(f))
}

// accountsFor says how many failed requests a cause explains, and which other causes explain the same ones.
func accountsFor(f *analyzer.Finding) string {
	if f.Explains == 0 {
		return ""
	}
	text := "It accounts for "
	if f.Confidence == analyzer.Suspected {
		text = "It would account for "
	}
	text += Count(f.Explains, "failed request") + "."
	for _, s := range f.Shared {
		which := fmt.Sprintf("%d of these are", s.Count)
		switch {
		case f.Explains == 1:
			which = "That request is"
		case s.Count == f.Explains:
			which = "All of these are"
		case s.Count == 1:
			which = "One of these is"
		}
		text += fmt.Sprintf(" %s also counted under %s.", which, kindAt(s.Kind, s.Confidence))
	}
	return text
}

// leftOut says why the failure rates cover fewer requests than the input holds.
func leftOut(r *analyzer.Report) string {
	var parts []string
	if r.Controls > 0 {
		parts = append(parts, Count(r.Controls, "request")+" that the probe sent in order to be refused")
	}
	if r.Overall.Unknown > 0 {
		parts = append(parts, Count(r.Overall.Unknown, "request")+" whose outcome the evidence does not show")
	}
	if s := r.Summary.Sample; s != nil && s.Outside > 0 {
		parts = append(parts, Count(s.Outside, "request")+" outside the sample")
	}
	if parts == nil {
		return ""
	}
	return fmt.Sprintf("The rates cover %d of the %d requests. They leave out %s.", r.Overall.Failed.Total, r.Summary.Requests, inWords(parts))
}

// methodRows returns all requests and then each method. The rows after the first add up to it.
func methodRows(r *analyzer.Report) []analyzer.Stats {
	all := r.Overall
	all.Name = "all requests"
	rows := append([]analyzer.Stats{all}, r.Methods...)
	failed, total := all.Failed.Count, all.Failed.Total
	for _, m := range r.Methods {
		failed, total = failed-m.Failed.Count, total-m.Failed.Total
	}
	if total > 0 && failed >= 0 && len(r.Methods) > 0 {
		rows = append(rows, analyzer.Stats{Name: "other methods", Failed: analyzer.NewRate(failed, total)})
	}
	return rows
}

// leadOf returns the figures that stand for a level of a load run.
func leadOf(l analyzer.Level) analyzer.Stats {
	lead, name := l.Overall, "all requests"
	if l.Calls != nil {
		lead, name = *l.Calls, "all calls"
	}
	lead.Name = name
	return lead
}

// aboutCalls defines the row "all calls", if it leaves anything out.
func aboutCalls(levels []analyzer.Level) string {
	if !slices.ContainsFunc(levels, func(l analyzer.Level) bool { return l.Handshakes != nil }) {
		return ""
	}
	return `"All calls" leaves out the handshakes: initialize, notifications/initialized and DELETE.`
}

// failures words how some requests failed, as "12 error (HTTP 502), 3 no-response".
func failures(s analyzer.Stats) string {
	var parts []string
	for _, f := range s.Failures {
		part := fmt.Sprintf("%d %s", f.Count, f.Outcome)
		if f.Status != 0 {
			part += fmt.Sprintf(" (HTTP %d)", f.Status)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}
