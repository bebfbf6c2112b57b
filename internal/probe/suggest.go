package probe

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// Observed is a server whose traffic the proxy has watched.
type Observed struct {
	URL *url.URL
	// Authorized says that its clients sent an Authorization header.
	Authorized bool
}

// clientFaults are the kinds that only the real client shows.
var clientFaults = []analyzer.Kind{analyzer.ClientNoFallback, analyzer.ClientIgnores404, analyzer.ClientSkippedInitialize, analyzer.ClientReusesID}

// sentByProbe holds the labels of the requests that a probe makes too.
var sentByProbe = []string{"server/discover", "initialize", "notifications/initialized", "ping", "tools/list", wire.CallTool, "GET", "DELETE"}

// A client chooses a tool's name, so any other is left to a variable.
var plainToolName = regexp.MustCompile(`^\w[\w./-]*$`)

// Suggest gives each finding a command that reproduces it: a probe where one can, and else the proxy.
func (o Observed) Suggest(report *analyzer.Report) {
	for i := range report.Findings {
		f := &report.Findings[i]
		if len(f.Witness) > 0 {
			f.Advice.Reproduce = o.reproduce(f)
		}
	}
}

func (o Observed) reproduce(f *analyzer.Finding) string {
	var sh script
	target, lane := sh.url(o.URL, o.URL.User != nil), failedLane(f)
	anyCallWillDo := lane.Outcome == diag.SessionNotFound.String()
	if slices.Contains(clientFaults, f.Kind) || dependsOnClient(f, lane) || !anyCallWillDo && !slices.Contains(sentByProbe, lane.Method) {
		return sh.finish("mcpdiag proxy --target " + target + "\n# Use the same client through it, and press Ctrl-C.\n" + namedInReport(f))
	}
	words := []string{"mcpdiag", "probe", target}
	if o.Authorized {
		words = append(words, "--header", "'Authorization: '"+sh.variable("AUTHORIZATION"))
	}
	if f.Kind == analyzer.StreamCut || f.Kind == analyzer.SessionExpiredEarly {
		words = append(words, "--hold", outlasting(f).String())
	}
	caution := ""
	if lane.Tool != "" && !anyCallWillDo {
		name := lane.Tool
		if !plainToolName.MatchString(name) {
			name = sh.variable("TOOL")
		}
		prefix := "--"
		if f.Kind == analyzer.StreamCut || f.Kind == analyzer.StreamBuffered || lane.End-lane.Start > time.Second {
			prefix = "--slow-"
		}
		words = append(words, prefix+"tool", name, prefix+"args", sh.variable("ARGS"))
		caution = "# This calls the tool again and again. Run it only if that does no harm.\n"
		if lane.Status == http.StatusRequestEntityTooLarge {
			caution += "# Put the arguments in a file, and set MCP_ARGS to @ and the file's name.\n"
		}
	}
	return sh.finish(caution + strings.Join(words, " ") + "\n" + namedInReport(f))
}

// dependsOnClient reports whether a failure may come from the client's Accept header or its timeout, which a probe does not share.
func dependsOnClient(f *analyzer.Finding, failed analyzer.Lane) bool {
	unanswered := f.Kind == analyzer.ErrorResponse && failed.Tool != "" && failed.Status < http.StatusBadRequest && failed.Code == 0
	return unanswered || failed.Status == http.StatusNotAcceptable
}

// failedLane returns the first request of a witness that did not go well, or else the first of all.
func failedLane(f *analyzer.Finding) analyzer.Lane {
	return f.Witness[max(0, slices.IndexFunc(f.Witness, func(l analyzer.Lane) bool { return l.Outcome != diag.OK.String() }))]
}

// outlasting returns a time that is safely longer than the timer which a witness shows.
func outlasting(f *analyzer.Finding) time.Duration {
	timer := failedLane(f).End // a session's timer spans the whole witness
	if f.Kind == analyzer.StreamCut {
		timer -= failedLane(f).Start
	}
	return (timer + timer/4).Truncate(time.Second) + 3*time.Second
}

// namedInReport returns the comment that says what failure looks like, for a command that ends with a report.
func namedInReport(f *analyzer.Finding) string {
	kinds := string(f.Kind)
	for _, other := range f.Alternatives {
		kinds += " or " + string(other)
	}
	e, _ := analyzer.Explain(f.Kind)
	if !e.IsCause {
		kinds += " or its cause"
	}
	return fmt.Sprintf("# Failure: the report names %s.\n", kinds)
}
