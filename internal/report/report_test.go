package report_test

import (
	"encoding/json"
	"encoding/xml"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

func TestNoFormatPassesOnControlCharacters(t *testing.T) {
	r := filled(hostile)
	c := compared(r, r)
	c.Runs[0].Name, c.Runs[0].Label = hostile, hostile
	for format, out := range map[string]string{
		"text": text(t, r), "one line": report.OneLine(r), "junit": junit(t, r, analyzer.Error),
		"json": written[any](t, report.JSON, r), "html": written(t, report.HTML, r),
		"comparison text": shown(t, false, (*report.Terminal).Comparison, c),
		"comparison json": written(t, report.ComparisonJSON, c), "comparison html": written(t, report.ComparisonHTML, c),
	} {
		if strings.ContainsAny(out, obeyed) || !strings.Contains(out, `\u202e`) {
			t.Errorf("%s does not spell them out: %q", format, out)
		}
	}
}

func TestColourOnlyWhenAsked(t *testing.T) {
	r := incident(t, "replica-lag")
	plain, coloured := text(t, r), shown(t, true, (*report.Terminal).Report, r)
	if strings.Contains(plain, "\x1b") || coloured == plain {
		t.Fatalf("plain:\n%q\ncoloured:\n%q", plain, coloured)
	}
	if bare := regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(coloured, ""); bare != plain {
		t.Errorf("colour changed the text:\n%s", bare)
	}
}

func TestTheCureOfTheUsualIncidentIsOnTheFirstScreen(t *testing.T) {
	out := text(t, incident(t, "replica-lag"))
	wantInOrder(t, out, "FAULT  stale-read (confirmed)", "Witness", "write  41971B", "146B", "<--", "Cure", "No: the write returned no error.", "dropped-response", "17 of 280")
	first, _, _ := strings.Cut(out, "Other explanations")
	if lines := strings.Count(first, "\n"); lines > 24 {
		t.Errorf("%d lines:\n%s", lines, first)
	}
	for _, line := range strings.Split(out, "\n") {
		if len(line) > 100 {
			t.Errorf("%d columns: %s", len(line), line)
		}
	}
}

func TestJSONLosesNothing(t *testing.T) {
	want := filled(hostile + "\U000e0001")
	var got analyzer.Report
	if err := json.Unmarshal([]byte(written[any](t, report.JSON, want)), &got); err != nil || !reflect.DeepEqual(&got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestMissingOrDamagedEvidenceIsNeverHealthy(t *testing.T) {
	for _, summary := range []analyzer.Summary{{Spans: 5}, {Requests: 5, Damaged: true}, {Requests: 5, Unfinished: true}} {
		r := concluded(&analyzer.Report{Summary: summary})
		for _, out := range []string{text(t, r), report.OneLine(r), written(t, report.HTML, r)} {
			if !strings.Contains(out, "UNKNOWN ") || strings.Contains(out, "no fault found") {
				t.Errorf("%+v:\n%s", summary, out)
			}
		}
	}
}

func TestJUnit(t *testing.T) {
	for _, tc := range []struct {
		name            string
		report          *analyzer.Report
		failOn          analyzer.Severity
		failed, errored []string
	}{
		{"a fault", incident(t, "replica-lag"), analyzer.Error, []string{"stale-read", "dropped-response"}, nil},
		{"a fault that does not count", incident(t, "replica-lag"), analyzer.Warning, nil, nil},
		{"healthy", incident(t, "healthy"), analyzer.Error, nil, nil},
		{"hostile names", filled(hostile), analyzer.Error, []string{"stale-read"}, nil},
		{"no evidence", new(analyzer.Report), analyzer.Error, nil, []string{"evidence"}},
	} {
		var got struct {
			Tests    int `xml:"tests,attr"`
			Failures int `xml:"failures,attr"`
			Errors   int `xml:"errors,attr"`
			Cases    []struct {
				Name    string  `xml:"name,attr"`
				Failure *string `xml:"failure"`
				Error   *string `xml:"error"`
			} `xml:"testsuite>testcase"`
		}
		if err := xml.Unmarshal([]byte(junit(t, tc.report, tc.failOn)), &got); err != nil {
			t.Fatalf("%s: %v", tc.name, err)
		}
		var failed, errored []string
		for _, c := range got.Cases {
			if c.Failure != nil {
				failed = append(failed, c.Name)
			}
			if c.Error != nil {
				errored = append(errored, c.Name)
			}
		}
		if !slices.Equal(failed, tc.failed) || !slices.Equal(errored, tc.errored) {
			t.Errorf("%s: failed %q and errored %q, want %q and %q", tc.name, failed, errored, tc.failed, tc.errored)
		}
		if got.Tests != len(got.Cases) || got.Failures != len(failed) || got.Errors != len(errored) {
			t.Errorf("%s: the totals do not match the cases: %+v", tc.name, got)
		}
	}
}

func TestRate(t *testing.T) {
	for want, rate := range map[string]analyzer.Rate{
		"not seen":                   analyzer.NewRate(0, 0),
		"0 of 40: under 9%":          analyzer.NewRate(0, 40),
		"0 of 10000: under 0.1%":     analyzer.NewRate(0, 10000),
		"15 of 40: 38% (24% to 53%)": analyzer.NewRate(15, 40),
	} {
		if got := report.Rate(rate); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestUnexplainedFailuresAreNeverHealthy(t *testing.T) {
	for want, overall := range map[string]analyzer.Stats{
		"OK no fault found; failed 2 of 100": {Failed: analyzer.NewRate(2, 100)},
		"UNKNOWN 55 of 100 requests failed":  {Failed: analyzer.NewRate(55, 100)},
		"UNKNOWN the evidence does not show": {Unknown: 100},
	} {
		if got := report.OneLine(concluded(&analyzer.Report{Summary: analyzer.Summary{Requests: 100}, Overall: overall})); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
