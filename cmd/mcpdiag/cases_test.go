package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

var update = flag.Bool("update", false, "rewrite the golden reports")

const recordings = "../../testdata"

// analyzeAsJSON runs the command as a user would, and returns its output with the decoded report.
func analyzeAsJSON(t *testing.T, args ...string) (text []byte, r *analyzer.Report) {
	t.Helper()
	var out bytes.Buffer
	cmd := newRoot()
	cmd.SetArgs(append([]string{"analyze", "--format", "json"}, args...))
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err := cmd.Execute()
	if err != nil && !errors.Is(err, errFault) {
		t.Fatal(err)
	}
	if err := json.Unmarshal(out.Bytes(), &r); err != nil {
		t.Fatal(err)
	}
	if errors.Is(err, errFault) != (r.Verdict == analyzer.Fault) {
		t.Errorf("the verdict is %s, and the command returned %v", r.Verdict, err)
	}
	return out.Bytes(), r
}

// meets reports whether a report says the least that a case's level asks for.
func meets(r *analyzer.Report, level string, causes []string) bool {
	isTrue := func(kind analyzer.Kind) bool { return slices.Contains(causes, string(kind)) }
	raised := slices.ContainsFunc(r.Findings, func(f analyzer.Finding) bool { return isTrue(f.Kind) || slices.ContainsFunc(f.Alternatives, isTrue) })
	unchecked := slices.ContainsFunc(r.NotChecked, func(n analyzer.NotChecked) bool { return isTrue(n.Kind) })
	fault, named := r.Verdict == analyzer.Fault, r.Diagnosis != nil && isTrue(r.Diagnosis.Cause)
	return map[string]bool{
		// The system was healthy, the evidence was thin, or the evidence resembles a fault.
		"healthy": !fault, "clear": !fault, "unsure": !fault,
		// The system was faulty, with more and more evidence of it.
		"blind":   (raised || unchecked) && r.Verdict != analyzer.OK,
		"mention": raised && r.Verdict != analyzer.OK,
		"fail":    fault,
		"open":    fault && raised,
		"name":    named,
		"confirm": named && r.Diagnosis.Confidence == analyzer.Confirmed,
	}[level]
}

var figure = regexp.MustCompile(`^([a-z-]+)([<>]?=)(.+)$`)

// holds checks one of a case's further rules, such as "stale-read>=180".
func holds(r *analyzer.Report, rule string) bool {
	parts := figure.FindStringSubmatch(rule)
	name, relation, value := parts[1], parts[2], parts[3]
	got := r.Count(analyzer.Kind(name))
	switch name {
	case "diagnosis":
		return r.Diagnosis != nil && string(r.Diagnosis.Cause) == value
	case "checked":
		return !slices.ContainsFunc(r.NotChecked, func(n analyzer.NotChecked) bool { return string(n.Kind) == value })
	case "requests":
		got = r.Summary.Requests
	case "failed":
		got = r.Overall.Failed.Count
	}
	want, _ := strconv.Atoi(value)
	return got == want || relation == ">=" && got > want || relation == "<=" && got < want
}

func digest(r *analyzer.Report) string {
	text := string(r.Verdict)
	for _, f := range r.Findings {
		text += fmt.Sprintf("; %d %s %s %s", f.Count, f.Confidence, f.Kind, f.Severity)
		if len(f.Alternatives) > 0 {
			text += fmt.Sprint(" ", f.Alternatives)
		}
	}
	return text
}

func TestCases(t *testing.T) {
	folder := filepath.Join(recordings, "cases")
	table, err := os.ReadFile(filepath.Join(folder, "cases.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	var digests []string
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		cells := strings.Split(row, "\t")
		name, level, causes, rules := cells[0], cells[1], strings.Split(cells[2], ","), strings.Fields(cells[3])
		isFlag := func(word string) bool { return strings.HasPrefix(word, "--") }
		flags := slices.DeleteFunc(slices.Clone(rules), func(word string) bool { return !isFlag(word) })
		_, r := analyzeAsJSON(t, append(flags, filepath.Join(folder, name))...)
		digests = append(digests, name+": "+digest(r))
		if !meets(r, level, causes) {
			t.Errorf("%s: %s; want the level %s for %v", name, digest(r), level, causes)
		}
		for _, f := range r.Findings {
			e, _ := analyzer.Explain(f.Kind)
			if e.IsCause && f.Confidence == analyzer.Confirmed && !slices.Contains(causes, string(f.Kind)) {
				t.Errorf("%s confirms %s", name, f.Kind)
			}
		}
		for _, rule := range slices.DeleteFunc(rules, isFlag) {
			if !holds(r, rule) {
				t.Errorf("%s: %s; want %s", name, digest(r), rule)
			}
		}
	}
	compareGolden(t, filepath.Join(folder, "reports.golden"), digests)
}

func compareGolden(t *testing.T, path string, lines []string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	golden, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range lines {
		if !slices.Contains(strings.Split(string(golden), "\n"), line) {
			t.Errorf("not in %s: %s", path, line)
		}
	}
}

// contains reports whether every value in one JSON document stands at the same place in another.
func contains(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for name, value := range part {
			if !contains(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := whole.([]any)
		return slices.EqualFunc(items, part, contains)
	}
	return whole == part
}

func readCompressedJSON(t *testing.T, path string) (document any) {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err == nil {
		err = json.NewDecoder(text).Decode(&document)
	}
	if err != nil {
		t.Fatal(err)
	}
	return document
}

func TestVersion1FilesOpenWhole(t *testing.T) {
	for name, traces := range map[string]string{
		"compact": "version1/compact.jsonl.gz", "spans": "incidents/replica-lag/traces.jsonl.gz",
		"load-run": "cases/collapse", "probe": "cases/race-probe", "proxy": "cases/evicted-proxy",
	} {
		saved := filepath.Join(recordings, "version1", name+".report.json.gz")
		text, old := analyzeAsJSON(t, saved)
		var reopened any
		if err := json.Unmarshal(text, &reopened); err != nil {
			t.Fatal(err)
		}
		if !contains(reopened, readCompressedJSON(t, saved)) || old.Verdict == "" {
			t.Errorf("%s: the report lost something, or has no verdict:\n%s", name, text)
		}
		_, anew := analyzeAsJSON(t, filepath.Join(recordings, traces))
		if anew.Summary != old.Summary || anew.Overall.Failed != old.Overall.Failed {
			t.Errorf("%s: the traces now hold %+v and %+v, and they held %+v and %+v", name, anew.Summary, anew.Overall.Failed, old.Summary, old.Overall.Failed)
		}
	}
}
