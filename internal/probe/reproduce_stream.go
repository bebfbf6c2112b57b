package probe

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

// reproduceLasting returns shell commands for a failure that needs a stream or a session to stay open, and else nothing.
func (r *Result) reproduceLasting(kind analyzer.Kind, witness *Record) string {
	slow := slices.IndexFunc(r.Records, func(r Record) bool { return r.Step == diag.Slow && r.Stream != nil })
	slowFailed := slow >= 0 && r.Records[slow].Failed()
	seconds := int(math.Ceil(r.runner.Hold.Seconds()))
	const untilEnd = ` -w '\nended after %{time_total} s\n'`
	switch {
	case kind == analyzer.StreamBuffered:
		sh := newStreamScript(r.Records[slow].era)
		return sh.run("The lines of progress all appear at the end, with the same time.",
			sh.slowCall("$sid")+` --compressed | while read -r line; do echo "$(date +%T) $line"; done | cut -c1-120`)
	case kind == analyzer.SharedTransport && witness.Step == diag.Slow:
		sh := newStreamScript(witness.era)
		limit := int(math.Ceil(witness.End.Sub(witness.Start).Seconds())) + 1
		return sh.run("The slow call ends without its result, or one of the two gets the other's.", "other=$(begin)",
			fmt.Sprintf("%s -m %d &", sh.slowCall("$sid"), limit), "sleep 0.2; "+sh.light("$other")+"; wait")
	case kind == analyzer.StreamCut && slowFailed:
		sh := newStreamScript(r.Records[slow].era)
		return sh.run("The call ends without its result, after the same time in each run.", sh.slowCall("$sid")+untilEnd)
	case kind == analyzer.StreamCut:
		sh := newStreamScript(r.runner.eras[len(r.runner.eras)-1])
		return sh.run(fmt.Sprintf("The stream ends before its %d s are over.", seconds), sh.get(seconds)+untilEnd)
	case witness.Step == diag.Slow:
		sh := newStreamScript(witness.era)
		return sh.run("The output lacks a well-formed, successful result.", sh.slowCall("$sid"))
	case witness.Step == diag.Held:
		sh := newStreamScript(witness.era)
		return sh.run("The status changes from 200 to a refusal.",
			fmt.Sprintf(`for i in $(seq %d); do echo "$i s: $(%s | grep -a '^HTTP/')"; sleep 1; done`, seconds+1, sh.lightAs("$sid", `"$i"`)))
	case witness.Step == diag.GetStream:
		sh := newStreamScript(witness.era)
		return sh.run("A GET gets neither 405 nor a stream that stays open until curl gives up, or a POST lacks its result.",
			sh.get(3)+" | sed 's/^/GET: /' &", "sleep 1; "+sh.lightAs("$sid", "1")+" -m 1.5; wait",
			"sleep 1; "+sh.lightAs("$sid", "2"), sh.get(2)+untilEnd+" | sed 's/^/second GET: /'")
	}
	return ""
}

// streamScript words the requests of one era as calls of the shell function mcp.
type streamScript struct {
	script
	*era
	session mcpclient.Session
}

func newStreamScript(e *era) *streamScript {
	return &streamScript{era: e, session: mcpclient.Session{Revision: e.revision}}
}

// sharedID is the id of a request unless it needs another. No real client has counted this far.
const sharedID = "1999999999"

// run returns the commands, after those that begin a session.
func (s *streamScript) run(failure string, commands ...string) string {
	common := mcpclient.Initialize.Fields(mcpclient.Session{})
	lines := []string{
		"# Failure: " + failure,
		fmt.Sprintf(`mcp() { curl -siN %s%s%s "$@"; }`, s.url(s.client.URL, s.given.User != nil), s.headers(s.Header, nil, s.Header), s.headers(common, nil, nil)),
	}
	begin := ":"
	if s.hasHandshake() {
		begin = fmt.Sprintf(`id=$(%s | tr -d '\r' | awk 'tolower($1)=="mcp-session-id:" {print $2}'); %s >/dev/null; echo "$id"`,
			s.request(mcpclient.Initialize, "", "0"), s.request(mcpclient.Initialized, "$id", ""))
	}
	lines = append(lines, "begin() { "+begin+"; }", "sid=$(begin)")
	return s.finish(strings.Join(append(lines, commands...), "\n") + "\n")
}

// request sends a message on the session whose id a variable holds. Curl leaves out a header that is empty.
func (s *streamScript) request(m mcpclient.Message, session, id string) string {
	text := "mcp" + s.headers(m.Fields(s.session), mcpclient.Initialize.Fields(mcpclient.Session{}), m.Mirrored)
	if session != "" {
		text += ` -H "Mcp-Session-Id: ` + session + `"`
	}
	if m.Method == "" {
		return text
	}
	before, after, hasArgs := strings.Cut(string(m.Encode(idPlace, s.session.Revision, "")), argsPlace)
	text += " -d " + s.body(before, id)
	if hasArgs {
		text += s.variable("SLOW_ARGS") + s.body(after, id)
	}
	return text
}

func (s *streamScript) get(seconds int) string {
	return fmt.Sprintf("%s -m %d", s.request(mcpclient.Message{}, "$sid", ""), seconds)
}

func (s *streamScript) light(session string) string { return s.lightAs(session, sharedID) }

func (s *streamScript) lightAs(session, id string) string {
	if s.hasHandshake() {
		return s.request(mcpclient.Ping, session, id)
	}
	return s.request(mcpclient.Discover, session, id)
}

func (s *streamScript) slowCall(session string) string {
	m := s.callTool(s.SlowTool, string(s.SlowArgs))
	if len(s.SlowArgs) > 0 {
		m.Params = mcpclient.CallTool(s.SlowTool, argsPlace, mcpclient.Schema{}).Params
	}
	m.Timed = true
	return s.request(m, session, sharedID)
}
