package report

import (
	"encoding/xml"
	"io"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite junitSuite `xml:"testsuite"`
}

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
}

type junitSuite struct {
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes one test case for the input and one for each kind. A case fails
// if fails accepts one of its findings; other findings go to its output. A
// kind that could not be checked is skipped.
func JUnit(w io.Writer, r *analyzer.Report, fails func(analyzer.Finding) bool) error {
	suite := junitSuite{junitCounts: junitCounts{Name: "mcpdiag"}}
	var figures Terminal
	figures.figures(r)
	figures.notes(r.InputNotices)
	input := junitCase{Name: "evidence", Class: "mcpdiag", Output: figures.buf.String()}
	if r.Summary.Damaged || r.Summary.Capped || r.Summary.Unfinished || !r.Summary.HasEvidence() {
		unusable := analyzer.Report{Summary: r.Summary}
		unusable.Conclude()
		input.Error = &junitProblem{Message: unusable.Headline, Type: "input"}
		suite.Errors++
	}
	suite.Cases = append(suite.Cases, input)
	for _, e := range analyzer.Explanations() {
		c := junitCase{Name: string(e.Kind), Class: "mcpdiag"}
		for _, f := range r.Findings {
			if f.Kind != e.Kind {
				continue
			}
			var t Terminal
			t.Line(f.Message)
			t.finding(r, &f)
			if c.Failure != nil || !fails(f) {
				c.Output += t.buf.String()
				continue
			}
			c.Failure = &junitProblem{Message: Plain(f.Message), Type: string(f.Confidence), Text: t.buf.String()}
			suite.Failures++
		}
		for _, n := range r.NotChecked {
			if n.Kind == e.Kind && c.Failure == nil {
				c.Skipped = &junitProblem{Message: Plain(n.Reason), Type: "not checked"}
				suite.Skipped++
			}
		}
		suite.Cases = append(suite.Cases, c)
	}
	suite.Tests = len(suite.Cases)
	text, err := xml.MarshalIndent(junitSuites{junitCounts: suite.junitCounts, Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	return err
}
