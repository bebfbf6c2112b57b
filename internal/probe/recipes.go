package probe

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// recipes holds the kinds that one or two requests show. Each writes those
// requests as shell commands, and returns what failure looks like.
var recipes = map[analyzer.Kind]func(c *recipe, witness *Record) (failure string){
	analyzer.HostRefused: func(c *recipe, witness *Record) string {
		c.repeat(witness, "")
		return answerOf(witness)
	},
	analyzer.RoutingHeaderStripped: func(c *recipe, witness *Record) string {
		c.repeat(witness, "")
		return answerOf(witness) + ", although the Mcp-* headers agree with the body"
	},
	analyzer.MalformedReply: func(c *recipe, witness *Record) string {
		c.repeat(witness, " | sed -n l")
		return flawsOnScreen[witness.Reason]
	},
	analyzer.VersionRefused: func(c *recipe, witness *Record) string {
		c.run(initializeAsNewest(), mcpclient.Session{Revision: mcpclient.NewestLegacy}, "")
		return answerOf(witness) + ", in place of a result with the server's own protocolVersion"
	},
	analyzer.WrongUnknownSessionStatus: func(c *recipe, witness *Record) string {
		c.shakeHands()
		if witness.Step == diag.Deleted {
			c.printf(`mcp -X DELETE%s >/dev/null`, withSessionID)
		} else {
			c.printf(`sid=$(echo "$sid" | tr 0-9 1-90)`)
		}
		c.run(c.messageOf(witness), c.session, withSessionID)
		return answerOf(witness) + ", in place of 404"
	},
	analyzer.CORSBlocksSession: func(c *recipe, witness *Record) string {
		const corsLines = ` | grep -aiE '^(HTTP/|access-control-)'`
		if witness.Step != diag.Preflight {
			c.run(fromPage(mcpclient.Initialize, c.origin()), c.session, corsLines)
			return "Access-Control-Allow-Origin is there, and no Access-Control-Expose-Headers names Mcp-Session-Id"
		}
		c.printf("curl -si -X OPTIONS %s%s%s", c.url(), c.sh.headers(mcpclient.PreflightFields(c.origin(), c.session.Revision), nil, c.Header), corsLines)
		return "the status is not 2xx, or Access-Control-Allow-Headers lacks one of the headers that were asked for"
	},
	analyzer.SharedTransport: func(c *recipe, witness *Record) string {
		c.printf("# Restart the server first.")
		c.shakeHands()
		if witness.Method == mcpclient.Initialize.Method {
			c.run(mcpclient.Initialize, c.session, "")
			return "the second initialize gets " + answerOf(witness)
		}
		c.run(mcpclient.Initialize, c.session, " >/dev/null")
		c.run(mcpclient.Ping, c.session, withSessionID)
		return "after the second initialize, the first session gets " + answerOf(witness)
	},
}

var flawsOnScreen = map[diag.Reason]string{
	diag.UnfinishedEvent: "no empty line follows the line of data with the reply ($ marks a line's end)",
	diag.ForeignEvent:    "the line that begins with event: names another type than message",
	diag.BareJSON:        "the type is text/event-stream, and the reply's line does not begin with data:",
	diag.AnsweredAs202:   "HTTP 202, with the reply in its body",
	diag.NoContentType:   "the reply has no Content-Type",
	diag.NullError:       `the reply has "error" beside "result"`,
	diag.NoResultType:    "the result has no resultType",
	diag.NoCacheHints:    "the result lacks ttlMs or cacheScope",
	diag.LabelledStream:  "HTTP 202 with Content-Type: text/event-stream",
}

func answerOf(r *Record) string {
	if r.Code == 0 {
		return fmt.Sprintf("HTTP %d", r.Status)
	}
	return fmt.Sprintf("HTTP %d with the JSON-RPC error %d", r.Status, r.Code)
}

const withSessionID = ` -H "Mcp-Session-Id: $sid"`

// recipe is the commands of one finding in the making.
type recipe struct {
	*runner
	session mcpclient.Session // its id is left to $sid
	sh      script
	lines   strings.Builder
}

// followRecipe returns the commands that show a finding whose kind has a recipe.
func (r *runner) followRecipe(kind analyzer.Kind, witness *Record) string {
	c := r.newRecipe(witness)
	// Only the probe itself can repeat a step of a scenario.
	if witness.Step == diag.Scenario || witness.Step.ReadsBack() {
		c.printf("%s\n# Failure: the report names %s.", r.command(&c.sh), kind)
		return c.sh.finish(c.lines.String())
	}
	return c.follow(recipes[kind], witness)
}

func (r *runner) newRecipe(witness *Record) *recipe {
	return &recipe{runner: r, session: mcpclient.Session{Revision: witness.era.revision}}
}

// follow returns the commands that write adds, with what failure looks like.
func (c *recipe) follow(write func(*recipe, *Record) string, witness *Record) string {
	c.printf(`mcp() { curl -si %s%s%s "$@"; }`, c.url(), c.sh.headers(c.Header, nil, c.Header), c.sh.headers(mcpclient.Initialize.Fields(mcpclient.Session{}), nil, nil))
	c.printf("# Failure: %s.", write(c, witness))
	return c.sh.finish(c.lines.String())
}

func (c *recipe) printf(format string, args ...any) { fmt.Fprintf(&c.lines, format+"\n", args...) }

func (c *recipe) url() string { return c.sh.url(c.client.URL, c.given.User != nil) }

func (c *recipe) curl(m mcpclient.Message, s mcpclient.Session) string {
	common := mcpclient.Initialize.Fields(mcpclient.Session{})
	for name, values := range c.Header {
		common[name] = values
	}
	return c.sh.post("mcp"+c.sh.headers(m.Fields(s), common, m.Mirrored), string(m.Encode(cmp.Or(m.ID, "1"), s.Revision, "")), "")
}

// run sends a message. The rest of the command's line follows it.
func (c *recipe) run(m mcpclient.Message, s mcpclient.Session, rest string) {
	c.printf("%s%s", c.curl(m, s), rest)
}

func (c *recipe) initialize() {
	c.printf(`sid=$(%s | tr -d '\r' | awk 'tolower($1)=="mcp-session-id:" {print $2}')`, c.curl(mcpclient.Initialize, c.session))
}

func (c *recipe) shakeHands() {
	c.initialize()
	c.run(mcpclient.Initialized, c.session, withSessionID+" >/dev/null")
}

// repeat sends a request again, after as much of a handshake as it needs. Curl leaves out a header whose value is empty.
func (c *recipe) repeat(r *Record, filter string) {
	switch {
	case c.session.Revision == wire.Sessionless || r.Method == mcpclient.Initialize.Method:
	case r.Method == mcpclient.Initialized.Method:
		c.initialize()
		filter = withSessionID + filter
	default:
		c.shakeHands()
		filter = withSessionID + filter
	}
	c.run(c.messageOf(r), c.session, filter)
}

// messageOf returns the message of a request, with the tool's arguments left to the shell.
func (c *recipe) messageOf(r *Record) mcpclient.Message {
	switch {
	case r.Method == "":
		return mcpclient.Ping
	case r.Method != wire.CallTool:
		return mcpclient.Message{Method: r.Method}
	case len(c.Args) == 0:
		return r.era.small
	}
	m := mcpclient.CallTool(c.Tool, argsPlace, mcpclient.Schema{})
	m.Mirrored = r.era.small.Mirrored
	return m
}
