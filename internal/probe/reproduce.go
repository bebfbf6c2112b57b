package probe

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

var (
	notInVariable = regexp.MustCompile(`\W`)
	plainWords    = regexp.MustCompile(`^([a-z]{0,12}|v\d)([-_.][a-z]{1,12}){0,2}$`)
)

// maskedPath hides the segments that are not plain words, as hosted servers put tokens there.
func maskedPath(u *url.URL) string {
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments {
		if !plainWords.MatchString(segment) {
			segments[i] = "***"
		}
	}
	return strings.Join(segments, "/")
}

// The places in a request's body that the shell fills in. JSON cannot hold these bytes.
const (
	idPlace   = "\x00"
	argsPlace = "\x01"
)

// script is shell commands in the making. Whatever may be secret is left to a
// variable: header values, the tool's arguments, and a URL that is more than a
// host and plain words.
type script struct {
	variables []string
	argsName  string // of the variable for argsPlace, if it is not ARGS
}

// variable returns a shell word that expands to the variable for name.
func (s *script) variable(name string) string {
	name = strings.ToUpper(notInVariable.ReplaceAllString(name, "_"))
	name = "MCP_" + strings.TrimPrefix(name, "MCP_")
	if !slices.Contains(s.variables, name) {
		s.variables = append(s.variables, name)
	}
	return `"$` + name + `"`
}

// finish returns the commands, after a line that lists the variables.
func (s *script) finish(commands string) string {
	if len(s.variables) == 0 {
		return commands
	}
	return fmt.Sprintf("# set %s first\n%s", strings.Join(s.variables, ", "), commands)
}

func (s *script) url(target *url.URL, hasPassword bool) string {
	plain := target.Scheme + "://" + target.Host + maskedPath(target)
	if hasPassword || plain != target.String() {
		return s.variable("URL")
	}
	return shellescape.Quote(plain)
}

// headers returns curl's options for the fields of h that are not in except.
// The values of those in secret are left to variables.
func (s *script) headers(h, except, secret http.Header) string {
	var text string
	for _, name := range slices.Sorted(maps.Keys(h)) {
		switch {
		case except[name] != nil:
		case secret[name] != nil:
			text += " -H " + shellescape.Quote(name+": ") + s.variable(name)
		default:
			text += " -H " + shellescape.Quote(name+": "+h.Get(name))
		}
	}
	return text
}

// body returns a request's body as one shell word, with id in its idPlace.
func (s *script) body(text, id string) string {
	if before, after, found := strings.Cut(text, idPlace); found {
		return shellescape.Quote(before) + id + s.body(after, id)
	}
	if before, after, found := strings.Cut(text, argsPlace); found {
		return shellescape.Quote(before) + s.variable(cmp.Or(s.argsName, "ARGS")) + s.body(after, id)
	}
	return shellescape.Quote(text)
}

// post returns a command that sends a body. The tool's arguments go through a
// pipe, because the system limits the length of a program's argument.
func (s *script) post(command, text, id string) string {
	if strings.Contains(text, argsPlace) {
		return "printf %s " + s.body(text, id) + " | " + command + " --data-binary @-"
	}
	return command + " -d " + s.body(text, id)
}

// repeatable holds the steps whose requests a loop of curl can make in the same way.
var repeatable = []diag.Step{diag.Setup, diag.Sequential, diag.Fresh, diag.Parallel, diag.Gate, diag.Load, diag.Clients}

// reproduce returns shell commands that show a finding, and say what failure looks like.
// They repeat the failed request, or else the whole run.
func (r *runner) reproduce(f *analyzer.Finding, failed *Record) string {
	var (
		b  strings.Builder
		sh script
	)
	redirected := failed.Status/100 == 3
	needsProbe := r.Scenario != nil || !failed.Failed() || failed.Verb > diag.POST || !slices.Contains(repeatable, failed.Step) || f.Kind == analyzer.Saturation
	if needsProbe && !redirected {
		return sh.finish(r.command(&sh) + "\n" + namedInReport(f))
	}
	target, e := r.client.URL, failed.era
	s := mcpclient.Session{Revision: e.revision}
	m := mcpclient.Message{Method: failed.Method}
	switch {
	case redirected:
		target, m, s.Revision = r.given, mcpclient.Initialize, min(s.Revision, mcpclient.NewestLegacy)
	case failed.Method == wire.CallTool && len(r.Args) > 0:
		m = mcpclient.CallTool(r.Tool, argsPlace, mcpclient.Schema{})
		m.Mirrored = e.small.Mirrored
	case failed.Method == wire.CallTool:
		m = e.small
	case failed.Method == "" || failed.Method == mcpclient.Initialized.Method:
		m = mcpclient.ListTools
	}

	common := mcpclient.Initialize.Fields(mcpclient.Session{})
	fmt.Fprintf(&b, "mcp() { curl -siS -m %g %s%s%s \"$@\"; }\n", r.client.Timeout.Seconds(),
		sh.url(target, r.given.User != nil), sh.headers(r.Header, nil, r.Header), sh.headers(common, nil, nil))
	curl := func(m mcpclient.Message, id string) string {
		return sh.post("mcp"+sh.headers(m.Fields(s), common, m.Mirrored), string(m.Encode(idPlace, s.Revision, "")), id)
	}
	withSession := ""
	if s.Revision != wire.Sessionless && m.Method != mcpclient.Initialize.Method {
		if failed.Session != 0 {
			withSession = ` -H "Mcp-Session-Id: $sid"`
		}
		fmt.Fprintf(&b, "sid=$(%s | tr -d '\\r' | awk 'tolower($1)==\"mcp-session-id:\" {print $2}')\n", curl(mcpclient.Initialize, "0"))
		fmt.Fprintf(&b, "%s%s >/dev/null\n", curl(mcpclient.Initialized, ""), withSession)
	}
	shorten := "cut -c1-120"
	if failed.Reason == diag.ToolError {
		shorten = `grep -aoE '^HTTP/.*|"isError": ?true'` // the flag may come after a long text
	}
	end := "; done"
	if failed.Step == diag.Parallel || failed.Concurrency > 1 {
		end = " & done; wait"
	}
	fmt.Fprintf(&b, "for i in $(seq 30); do %s%s | grep -aiE '^(HTTP/|location:|x-mcp-diag:)|\"id\"' | %s%s\n", curl(m, `"$i"`), withSession, shorten, end)
	fmt.Fprintf(&b, "# Failure: %s.\n", signOf(failed))
	return sh.finish(b.String())
}

// signOf says how a failure shows in the status lines and the replies that the loop prints.
func signOf(failed *Record) string {
	switch {
	case failed.Status/100 == 3:
		return answerOf(failed) + " with a location, in place of a reply"
	case failed.Reason == diag.NoResponse:
		return "curl reports a timeout or a broken connection"
	case failed.Outcome == diag.Dropped:
		return answerOf(failed) + " with no reply after it, for some of the requests"
	case failed.Outcome == diag.Misrouted:
		return "a reply with another request's id, so that some id from 1 to 30 is missing or shares a line with another"
	case failed.Reason == diag.ToolError:
		return `"isError":true in some of the replies`
	case failed.Reason == diag.NotJSON:
		return answerOf(failed) + " with no JSON reply after it, for some of the requests"
	}
	return answerOf(failed) + ", for some of the requests"
}
