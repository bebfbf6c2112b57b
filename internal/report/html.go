package report

import (
	"embed"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/compare"
)

// Bounds that keep a page small whatever the input. The analyzer bounds the
// number of findings, methods and periods.
const (
	maxName    = 120  // characters of a name from the input
	maxProse   = 1000 // characters of a message or a notice
	maxScript  = 8000 // characters of the commands that reproduce a finding
	maxNotices = 20
)

//go:embed html
var htmlFiles embed.FS

var pages = template.Must(template.New("").Funcs(template.FuncMap{
	"name": func(s string) string { return clip(s, maxName) }, "prose": prose, "advice": advice, "pictured": newPictured, "script": script, "notices": notices,
	"count": Count, "rate": Rate, "duration": Duration, "evidence": Evidence, "extent": extent, "gist": gist, "spelledOut": spelledOut, "accountsFor": accountsFor, "kinds": kinds,
	"gaps": gaps, "assumptions": assumptions, "lowerFirst": lowerFirst,
	"verdict": VerdictOf, "judge": Judge, "explain": explanation, "letter": laneName,
	"change": change, "fate": fateOf, "counts": counts, "failures": failures, "settling": settling, "stillOpen": stillOpen,
	"methodRows": methodRows, "leftOut": leftOut, "levelRows": levelRows, "outsideLevels": outsideLevels, "aboutBounds": aboutBounds, "aboutStreams": aboutStreams, "aboutCalls": aboutCalls, "perSecond": perSecond,
	"latencyGate": latencyGate, "slowdown": slowdown, "sessionOf": sessionOf, "showsHealthy": showsHealthy,
	"witness": witnessChart, "healthy": healthyChart, "session": sessionChart,
	"gauge": newGauge, "overTime": newHistogram, "loadCharts": loadCharts, "comparisonCharts": comparisonCharts,
	"someLevels": someLevels, "someRows": someRows, "queueCharts": queueCharts, "growth": growthChart,
}).ParseFS(htmlFiles, "html/*"))

// HTML writes a report as one self-contained page, with no script.
func HTML(w io.Writer, r *analyzer.Report) error { return pages.ExecuteTemplate(w, "report.html", r) }

// ComparisonHTML writes a comparison as one self-contained page, with no script.
func ComparisonHTML(w io.Writer, c *compare.Comparison) error {
	return pages.ExecuteTemplate(w, "comparison.html", c)
}

// clip shortens s, and spells out the characters that could hide or reorder text.
func clip(s string, limit int) string {
	runes := []rune(Plain(s))
	if len(runes) > limit {
		runes = append(runes[:limit], '…')
	}
	return string(runes)
}

func prose(s string) string { return clip(s, maxProse) }

// flag is a command's option. Its length is bounded, since it must fit a phone's line.
var flag = regexp.MustCompile(`\B--[a-z][a-z-]{0,24}`)

// advice is prose in which no line ends inside a flag.
func advice(s string) template.HTML {
	return template.HTML(flag.ReplaceAllString(template.HTMLEscapeString(prose(s)), `<code class="flag">$0</code>`)) //nolint:gosec // it was just escaped
}

// pictured is a finding with the report that its pictures draw on.
type pictured struct {
	*analyzer.Finding
	Report *analyzer.Report
}

func newPictured(r *analyzer.Report, f *analyzer.Finding) pictured { return pictured{f, r} }

// script never cuts a command short, since half of one may do something else.
func script(s string) string {
	if len(s) > maxScript {
		return "# Too long for this page: see the JSON report."
	}
	lines := strings.Split(strings.TrimSpace(s), "\n")
	for i, line := range lines {
		lines[i] = Plain(line)
	}
	return strings.Join(lines, "\n")
}

// notices returns what a reader should know about the input and the evidence.
func notices(r *analyzer.Report) []string {
	input := r.InputNotices
	more := len(input) - maxNotices
	if more > 0 {
		input = append(input[:maxNotices:maxNotices], "this page leaves out "+Count(more, "more notice")+" about the input")
	}
	return slices.Concat(r.Notices, input)
}

// showsHealthy reports whether a healthy request adds anything to a finding's picture.
// A bare bar does not, beside a witness that has its own contrast.
func showsHealthy(f *analyzer.Finding) bool {
	isContrast := func(l analyzer.Lane) bool { return standingOf(l) == "ok" && l.Role == "" }
	return f.Healthy != nil && (len(f.Healthy.Calls) > 0 || !slices.ContainsFunc(f.Witness, isContrast))
}

func explanation(kind analyzer.Kind) analyzer.Explanation {
	e, _ := analyzer.Explain(kind)
	return e
}

// fraction is a share of a chart's width or height. It prints as a percentage.
type fraction float64

func (f fraction) String() string {
	return strconv.FormatFloat(100*min(max(float64(f), 0), 1), 'f', 2, 64) + "%"
}
