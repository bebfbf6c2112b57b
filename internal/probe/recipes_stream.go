package probe

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

const showsDuration = ` -w '\nended after %{time_total} s\n'`

// lastingRecipe returns the commands for a failure that needs a stream or a session to stay open, and else nothing.
func (r *Result) lastingRecipe(kind analyzer.Kind, witness *Record) string {
	slow := slices.IndexFunc(r.Records, func(r Record) bool { return r.Step == diag.Slow && r.Stream != nil })
	var write func(*recipe, *Record) string
	switch {
	case kind == analyzer.StreamBuffered:
		write, witness = showBuffering, &r.Records[slow]
	case kind == analyzer.StreamCut && slow >= 0 && r.Records[slow].Failed():
		write, witness = showCutCall, &r.Records[slow]
	case kind == analyzer.StreamCut:
		write = showCutStream
	case kind == analyzer.SharedTransport && witness.Step == diag.Slow:
		write = showCrosstalk
	case witness.Step == diag.Slow && witness.Stream != nil:
		write = showSlowCall
	case witness.Step == diag.Held:
		write = showSessionEnd
	case witness.Step == diag.GetStream:
		write = showGetStream
	default:
		return ""
	}
	c := r.runner.newRecipe(witness)
	c.sh.argsName = "SLOW_ARGS"
	return c.follow(write, witness)
}

func showBuffering(c *recipe, witness *Record) string {
	c.callSlowly(witness, "", ` --compressed | while read -r line; do echo "$(date +%T) $line"; done | cut -c1-120`)
	return "the lines of progress all appear at the end, with the same time"
}

func showCutCall(c *recipe, witness *Record) string {
	c.callSlowly(witness, "", showsDuration)
	return "the call ends without its result, after the same time in each run"
}

func showSlowCall(c *recipe, witness *Record) string {
	c.callSlowly(witness, "", " | sed -n l")
	if flawsOnScreen[witness.Reason] != "" {
		return flawsOnScreen[witness.Reason]
	}
	return answerOf(witness) + ", without a successful result"
}

func showCrosstalk(c *recipe, witness *Record) string {
	light := mcpclient.Discover
	if witness.era.hasHandshake() {
		light = mcpclient.Ping
		c.shakeHands()
		c.printf("other=$sid")
	}
	light.ID = witness.ID
	c.callSlowly(witness, witness.ID, fmt.Sprintf(" -m %d &", wholeSeconds(witness.End.Sub(witness.Start))+1))
	c.printf(`sleep 0.2; %s -H "Mcp-Session-Id: $other"; wait`, c.curl(light, c.session))
	return "the slow call ends without its result, or one client gets the other's"
}

func showCutStream(c *recipe, _ *Record) string {
	c.shakeHands()
	c.listen(wholeSeconds(c.Hold), showsDuration)
	return fmt.Sprintf("the stream ends before its %d s are over", wholeSeconds(c.Hold))
}

func showSessionEnd(c *recipe, witness *Record) string {
	c.shakeHands()
	c.printf(`for i in $(seq 0 %d); do echo "$i s: $(%s%s | grep -a '^HTTP/')"; sleep 1; done`, wholeSeconds(c.Hold), c.curl(mcpclient.Ping, c.session), withSessionID)
	return fmt.Sprintf("the status changes from 200 to %d", witness.Status)
}

func showGetStream(c *recipe, _ *Record) string {
	c.shakeHands()
	c.listen(3, " | sed 's/^/GET: /' & sleep 1")
	c.run(mcpclient.Ping, c.session, withSessionID+" -m 1.5; wait; sleep 1")
	c.run(mcpclient.Ping, c.session, withSessionID)
	c.listen(2, showsDuration+" | sed 's/^/second GET: /'")
	return "a ping lacks its result, or a GET gets neither 405 nor an event stream that lasts until curl gives up"
}

func wholeSeconds(d time.Duration) int { return int(math.Ceil(d.Seconds())) }

// listen opens the GET stream for some seconds. The rest of the command's line follows it.
func (c *recipe) listen(seconds int, rest string) {
	fields := c.sh.headers(mcpclient.Message{}.Fields(c.session), mcpclient.Initialize.Fields(mcpclient.Session{}), nil)
	c.printf("mcp -N -m %d%s%s%s", seconds, fields, withSessionID, rest)
}

// callSlowly calls the slow tool on a new session, with its arguments left to the shell. The id may be empty.
func (c *recipe) callSlowly(witness *Record, id, rest string) {
	m := witness.era.callTool(c.SlowTool, string(c.SlowArgs))
	if len(c.SlowArgs) > 0 {
		m.Params = mcpclient.CallTool(c.SlowTool, argsPlace, mcpclient.Schema{}).Params
	}
	m.Timed, m.ID = true, id
	if witness.era.hasHandshake() {
		c.shakeHands()
		rest = withSessionID + rest
	}
	c.run(m, c.session, " -N"+rest)
}
